#pragma once

#include "lockstep/replica/evaluation.h"

namespace lockstep {

/// What the held-out results say of a run, once it is complete.
class Verdict {
 public:
  explicit Verdict(const Task& task) : task_(task) {}

  /// The deciding set's metrics before the first step.
  void note_start(Record metrics, bool has_fitted_head);
  /// The results of the model that the run folder now stands for.
  void note_result(Record metrics, std::vector<ClassTally> tallies);

  /// Warns if training has made the pretrained model worse, and of classes that are never predicted.
  void warn() const;

 private:
  bool is_worse_than_at_start() const;

  const Task& task_;
  std::optional<Record> start_;
  bool has_fitted_head_ = false;
  std::optional<Record> result_;
  std::vector<ClassTally> tallies_;
};

}  // namespace lockstep
