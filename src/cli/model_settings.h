#pragma once

#include "lockstep/saved/saved_model.h"

/// Which settings may change a trained model. `predict`, `eval` and `export` all follow these rules.
namespace lockstep::cli {

/// The settings, with an image's size stated both for the model and for the data.
std::vector<Setting> for_model_and_data(std::vector<Setting> settings, const Config& saved);

/// Refuses a change to the model, except to its context, its class names and its image preprocessing.
void refuse_another_model(const SavedModel& model, const Config& config);

/// For a command that reads no data set: the model's config with the settings. Refuses keys of `data`.
Config config_without_data(const SavedModel& model, std::vector<Setting> settings);

}  // namespace lockstep::cli
