#pragma once

#include <string>
#include <vector>

#include "lockstep/saved/saved_model.h"

namespace lockstep::cli {

/// What `lockstep eval` is asked to score. With neither paths nor a config, it is the run's own evaluation data.
struct EvaluationRequest {
  std::vector<std::string> paths;
  std::string config;                ///< A file whose `data` section is used.
  std::vector<std::string> choices;  ///< Files of multiple-choice questions.
  std::vector<Setting> settings;
};

/// The model's config, with the requested data and then the settings.
Config evaluation_config(const EvaluationRequest& request, const SavedModel& model);

}  // namespace lockstep::cli
