#pragma once

#include "lockstep/checkpoint/checkpoint.h"
#include "lockstep/tasks/task.h"

namespace lockstep {

/// A way in which a job differs from the one that saved a checkpoint.
struct Change {
  std::string key;
  std::string text;  ///< "train.steps was 20 and is now 40"
  Effect effect;
};

std::vector<Change> changes_since(const Manifest& manifest, const Task& task);

/// The training and evaluation sample counts, for Manifest::samples.
std::vector<int64_t> sample_counts(const Data& data);

}  // namespace lockstep
