#pragma once

#include <array>

#include "hub/json_file.h"
#include "lockstep/text/tokenizer.h"

/// Between the JSON files of transformers and timm, and our `model` section. The readers refuse what our models cannot
/// compute, and let nlohmann's exceptions pass.
namespace lockstep::hub {

constexpr const char* kConfigFile = "config.json";
constexpr const char* kPreprocessorFile = "preprocessor_config.json";

/// ImageNet's ResNets, as transformers describes them.
struct ResNetForm {
  int depth;
  bool bottleneck;
  std::array<int, 4> blocks;

  const char* layer_type() const { return bottleneck ? "bottleneck" : "basic"; }
  std::array<int, 4> widths() const {
    return bottleneck ? std::array{256, 512, 1024, 2048} : std::array{64, 128, 256, 512};
  }
};

constexpr std::array<ResNetForm, 5> kResNetForms{{{18, false, {2, 2, 2, 2}},
                                                  {34, false, {3, 4, 6, 3}},
                                                  {50, true, {3, 4, 6, 3}},
                                                  {101, true, {3, 4, 23, 3}},
                                                  {152, true, {3, 8, 36, 3}}}};

/// Pillow's numbers for its filters.
constexpr int kBilinear = 2;
constexpr int kBicubic = 3;

Json read_transformers_config(const Json& config);
Json read_language_model_config(const Json& config);
/// Adds to `model`, which has its type and channels.
void read_transformers_preprocessor(const Json& stated, Json& model);
Json read_timm_config(const Json& config);

Json write_classifier_config(const ModelConfig& model);
/// The tokenizer may be null.
Json write_language_model_config(const LanguageModelConfig& model, const Tokenizer* tokenizer);
Json write_transformers_preprocessor(const ClassifierConfig& model);

}  // namespace lockstep::hub
