#pragma once

#include "hub/json_file.h"
#include "lockstep/config/config.h"
#include "lockstep/text/tokenizer.h"

/// Converts between the JSON files of transformers or timm and our `model` section, using the families' HubForm tables.
/// The readers refuse what our models cannot compute, and do not catch nlohmann's exceptions.
namespace lockstep::hub {

constexpr const char* kConfigFile = "config.json";
constexpr const char* kPreprocessorFile = "preprocessor_config.json";

struct Imported {
  HubForm form;
  Json model;
};

Imported import_config(Json config);
/// Finds the form of a config.json by its model_type, or by its `architecture` for timm.
HubForm form_of(const Json& config);

/// The form that an export has. Refuses a family that has none.
HubForm form_to_export(const Family& family, HubForm::Library library = HubForm::Library::kTransformers);
/// Builds an export's config.json. `tokenizer` may be null.
Json export_config(const Config& config, const Tokenizer* tokenizer);
Json export_timm_config(const Config& config);

/// Adds the preprocessing keys to `model`, which must have `channels`. `usual_class` applies if the file names none.
void read_transformers_preprocessor(const Json& stated, const std::string& usual_class, Json& model);
/// Adds the preprocessing keys to `model`, from the pretrained_cfg of a config.json.
void read_timm_preprocessing(const Json& settings, Json& model);
Json write_transformers_preprocessor(const ImageClassifier& model);
Json write_timm_preprocessing(const ImageClassifier& model);

}  // namespace lockstep::hub
