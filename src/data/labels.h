#pragma once

#include <image_index.pb.h>

#include "data/image_files.h"
#include "lockstep/data/dataset.h"

namespace lockstep {

/// Converts the indexes' labels to the model's, and records the classes in `data`. `eval` may be null.
void settle_labels(const ImageFilesConfig& config, messages::ImageIndex& train, messages::ImageIndex* eval, Data& data);

/// Marks `fraction` of each class for evaluation: at least one image, and never all. An image's split depends on
/// neither the seed nor the order, and adding an image moves at most one other. Duplicates are not counted, and go with
/// their originals.
std::vector<bool> hold_out(const messages::ImageIndex& index, double fraction);

}  // namespace lockstep
