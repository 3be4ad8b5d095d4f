#pragma once

#include <image_index.pb.h>

#include <vector>

#include "data/image_files.h"

namespace lockstep {

/// The largest encoded image, or record with an image, that is read.
constexpr int64_t kMaxImageFileBytes = 512 * kMebibyte;

/// Indexes one split's folders or shards, skipping the folders in `left_out`. Uses the cached index if it is still
/// valid. Logs what was found and what was skipped.
messages::ImageIndex make_image_index(const ImageFilesConfig& config, const std::vector<Path>& sources,
                                      const std::vector<Path>& left_out = {});

}  // namespace lockstep
