#pragma once

#include <string>
#include <vector>

#include "lockstep/config/config.h"

namespace lockstep {

/// An encoded image, or a record with one, may be this large.
constexpr int64_t kMaxImageFileBytes = 512 * kMebibyte;

/// A serialised messages::ImageIndex of one split's folders or shards: from the cache if it still holds, else made
/// anew. It logs what was found and what was left out.
std::string make_image_index(const ImageFilesConfig& config, const std::vector<Path>& sources);

}  // namespace lockstep
