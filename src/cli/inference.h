#pragma once

#include "cli/devices.h"
#include "lockstep/saved/saved_model.h"

namespace lockstep::cli {

/// The model's config with the command line's settings.
Config inference_config(const ComputeOptions& compute, const SavedModel& model);

void require_one_rank(const char* command, const Cluster& cluster);

/// The image files that these files, folders and patterns name. Refuses a text model.
std::vector<std::string> images_named(const std::vector<std::string>& paths, const SavedModel& model);

/// Loads files as input images for the model.
Data listed_images(const std::vector<std::string>& files, const Config& config);

/// A model that is ready to run on some samples as far as one layer. Its functions are collective, and only rank 0 has
/// `model`.
class Inference {
 public:
  Inference(const ComputeOptions& compute, const Cluster& cluster, const SavedModel* model, const Config& config,
            Data samples, const std::string& layer);

  /// The shape of the layer's output for one sample.
  Shape shape() const { return plan_.evaluate.back().results.front().shape().without_front(); }

  /// Calls `use` on rank 0 for each readable sample, in order. Then refuses the unreadable ones, by name.
  void run(const Replica::UseOutput& use);

 private:
  Task task_;
  LocalMachine local_;
  JobPlan plan_;
  std::unique_ptr<Replica> replica_;
};

}  // namespace lockstep::cli
