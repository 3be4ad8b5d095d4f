#pragma once

#include "cli/devices.h"
#include "lockstep/train/saved_model.h"

namespace lockstep::cli {

/// The command's MODEL, ready to run on its FILEs as far as one layer.
class Inference {
 public:
  Inference(const Arguments& arguments, const Cluster& cluster, const std::string& layer);

  const ClassifierConfig& classifier() const { return *classifier_of(task_.config.model); }
  /// Of the layer's output for one image.
  Shape shape() const { return plan_.evaluate.results.front().shape().without_front(); }

  /// Calls `use` for each file that can be read, in order. Returns what is wrong with each of the others.
  std::vector<std::string> run(const std::function<void(const std::string& file, std::span<const float> output)>& use);

 private:
  const Arguments& arguments_;
  SavedModel model_;
  Task task_;
  LocalMachine local_;
  JobPlan plan_;
  std::unique_ptr<Replica> replica_;
};

/// Refuses with the first few of run()'s faults, if there are any.
void refuse_unreadable(const std::vector<std::string>& faults);

}  // namespace lockstep::cli
