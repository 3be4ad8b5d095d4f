#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lockstep/tasks/task.h"

namespace lockstep {

/// Joins one kind of model to its kind of data. Each is defined in a file of its own.
struct TaskKind {
  /// The values of the keys of `model` that the data decides. Refuses a model that does not suit the data.
  std::vector<Setting> (*complete_model)(const Config& config, const Data& data);
  /// Builds the objective. `config` must already have the values from complete_model.
  ObjectiveFunction (*objective)(const Config& config, const Data& data);
  /// Optional. Adds the fields that the objective needs to the data's layouts, once the config is complete.
  void (*add_targets)(Task& task) = nullptr;
};

TaskKind image_classification();
TaskKind language_modeling();
TaskKind preference_optimization();
TaskKind text_classification();
TaskKind translation();
TaskKind graph_search();

/// The value of a key such as model.classes. A model may have more classes than the data uses, but not fewer.
Setting enough_classes(const std::string& key, std::optional<int64_t> stated, int64_t needed);
/// complete_model for a model of text.
std::vector<Setting> complete_vocabulary(const Config& config, const Data& data);

}  // namespace lockstep
