#pragma once

#include <algorithm>

#include "lockstep/data/dataset.h"

/// Keeping the evaluation's samples apart from the training's.
namespace lockstep {

/// The names in SplitRules.
constexpr const char* kIdenticalImages = "identical_images";
constexpr const char* kSplitSources = "sources";
constexpr const char* kCopiedTokens = "copied_tokens";

/// Such as "keeps 2 images with an identical one".
std::string describe_split(const SplitRules& rules);

/// Data::leak, for so many of `all` evaluated things, such as "image". Empty for none.
std::string describe_leak(int64_t copies, int64_t all, const std::string& thing);

/// Says which of the training's files or folders to keep. A folder or a pattern may well take in the evaluation's too,
/// and those are left out; but if training has no others, they are meant.
std::vector<bool> kept_for_training(const std::vector<Path>& train, const std::vector<Path>& eval);

}  // namespace lockstep
