#pragma once

#include "cli/devices.h"
#include "lockstep/saved/saved_model.h"

namespace lockstep::cli {

/// The model's config with the command line's settings. Refuses to run on several ranks.
Config inference_config(const char* command, const ComputeOptions& compute, const Cluster& cluster,
                        const SavedModel& model);

/// Loads files as input images for the model. Refuses a text model.
Data listed_images(const std::vector<std::string>& files, const SavedModel& model, const Config& config);

/// A model that is ready to run on some samples as far as one layer.
class Inference {
 public:
  Inference(const ComputeOptions& compute, const Cluster& cluster, const SavedModel& model, const Config& config,
            Data samples, const std::string& layer);

  /// The shape of the layer's output for one sample.
  Shape shape() const { return plan_.evaluate.back().results.front().shape().without_front(); }

  /// Calls `use` for each readable sample, in order. Then refuses the unreadable ones, by name.
  void run(const std::function<void(int64_t sample, std::span<const float> output)>& use);

 private:
  Task task_;
  LocalMachine local_;
  JobPlan plan_;
  std::unique_ptr<Replica> replica_;
};

}  // namespace lockstep::cli
