#pragma once

#include "data/image_catalogue.h"

/// Finds images that have the same bytes. Only images of equal size are read, and at first only a little of each.
namespace lockstep {

/// Fills in `copy` and `original` of the catalogue's index.
void mark_copies(ImageCatalogue& images);

/// How many images of `eval` are in `train` too.
int64_t count_copies(const ImageCatalogue& train, const ImageCatalogue& eval);

}  // namespace lockstep
