#pragma once

#include "lockstep/checkpoint/checkpoint.h"
#include "lockstep/tasks/task.h"

namespace lockstep {

/// A way in which a job differs from the one that saved a checkpoint.
struct Change {
  enum class Kind : std::uint8_t {
    kNoMatter,    ///< It has no bearing on any result: a time limit, or the path of files that have only moved.
    kCourse,      ///< The same experiment goes on otherwise: its length, schedule, intervals or hardware.
    kExperiment,  ///< It is another experiment, on the same data.
    kData,        ///< The losses and the evaluation no longer measure the same.
  };

  std::string key;
  std::string text;  ///< "train.steps was 20 and is now 40"
  Kind kind;
};

std::vector<Change> changes_since(const Manifest& manifest, const Task& task);

/// For Manifest::samples.
std::vector<int64_t> sample_counts(const Data& data);

}  // namespace lockstep
