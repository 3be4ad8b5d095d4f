#pragma once

#include <image_index.pb.h>

#include <vector>

#include "data/image_files.h"

namespace lockstep {

/// An encoded image, or a record with one, may be this large.
constexpr int64_t kMaxImageFileBytes = 512 * kMebibyte;

/// The index of one split's folders or shards, without what lies in the folders `left_out`: from the cache if it still
/// holds, else made anew. It logs what was found and what was left out.
messages::ImageIndex make_image_index(const ImageFilesConfig& config, const std::vector<Path>& sources,
                                      const std::vector<Path>& left_out = {});

}  // namespace lockstep
