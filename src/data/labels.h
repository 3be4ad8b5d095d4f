#pragma once

#include <image_index.pb.h>

#include "data/image_files.h"
#include "lockstep/data/dataset.h"

namespace lockstep {

/// Turns the labels of the indexes, of which `eval` may be null, into the model's, and puts the classes in `data`.
void settle_labels(const ImageFilesConfig& config, messages::ImageIndex& train, messages::ImageIndex* eval, Data& data);

/// Marks `fraction` of each class, at least one image and never all. An image keeps its side whatever the seed and the
/// order, and another that is added moves at most one. Copies do not count, and go with their originals.
std::vector<bool> hold_out(const messages::ImageIndex& index, double fraction);

}  // namespace lockstep
