#pragma once

#include <algorithm>

#include "data/split_files.h"
#include "lockstep/data/dataset.h"

/// Keeping evaluation samples out of the training set.
namespace lockstep {

/// The names in SplitRules.
constexpr const char* kIdenticalImages = "identical_images";
constexpr const char* kSplitSources = "sources";
constexpr const char* kCopiedTokens = "copied_tokens";

/// Describes the split's rules, such as "keeps 2 images with an identical one".
std::string describe_split(const SplitRules& rules);

/// The text of Data::leak, when `copies` of `all` evaluated things (such as "image") are also trained on. Empty if
/// `copies` is 0.
std::string describe_leak(int64_t copies, int64_t all, const std::string& thing);

/// Returns which of the training files or folders to keep. Those that are also in `eval`, as a folder or pattern may
/// easily cause, are dropped, unless that would leave nothing to train on.
std::vector<bool> kept_for_training(const std::vector<Path>& train, const std::vector<Path>& eval);

/// The entries of data.train, named for messages, without the files that are evaluated.
std::vector<FileGroup> entries_to_train_on(const SplitFiles& files);

/// Whether a record is among the `fraction` that is held out. Records with the same text are on the same side.
bool is_held_out(const std::string& text, double fraction);

}  // namespace lockstep
