#pragma once

#include "hub/json_file.h"
#include "lockstep/config/config.h"
#include "lockstep/text/tokenizer.h"

/// Between the JSON files of transformers and timm, and our `model` section, by the families' tables. The readers
/// refuse what our models cannot compute, and let nlohmann's exceptions pass.
namespace lockstep::hub {

constexpr const char* kConfigFile = "config.json";
constexpr const char* kPreprocessorFile = "preprocessor_config.json";

struct Imported {
  HubForm form;
  Json model;
};

Imported import_config(Json config);
/// By its model_type, or timm's architecture.
HubForm form_of(const Json& config);

/// The form that an export has. Refuses a family that has none.
HubForm form_to_export(const Family& family);
/// The tokenizer may be null.
Json export_config(const Config& config, const Tokenizer* tokenizer);

/// Adds to `model`, which has its channels. `usual_class` holds where the file names none.
void read_transformers_preprocessor(const Json& stated, const std::string& usual_class, Json& model);
/// From the pretrained_cfg of a config.json.
void read_timm_preprocessing(const Json& settings, Json& model);
Json write_transformers_preprocessor(const ImageClassifier& model);

}  // namespace lockstep::hub
