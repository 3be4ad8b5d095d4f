#include "config/tuning_keys.h"

#include <algorithm>

#include "lockstep/model/hub_form.h"

namespace lockstep {
namespace {

/// A layer that transformers has in several parts gets adapters for each, as PEFT gives it.
std::map<std::string, std::vector<std::string>> fused_parts_of(const Family& family) {
  std::map<std::string, std::vector<std::string>> parts;
  if (family.hub_forms == nullptr) return parts;
  const HubForm form = family.hub_forms().front();
  for (const HubForm::TensorPair& pair : form.tensors) {
    std::string glob = pair.ours;
    std::ranges::replace(glob, '#', '*');
    if (std::vector<std::string> names = names_in_braces(pair.theirs); !names.empty()) parts[glob] = std::move(names);
  }
  return parts;
}

struct LoraKeys {
  Lora lora;
  bool trains_tokens = false;
};

LoraKeys read_lora(Keys& in, const Config& config) {
  Lora lora{.rank = in.integer({"rank", "The inner size of each pair of adapters"}, 16, {.max = 4096})};
  lora.alpha = in.real({"alpha", "The adapters' product is scaled by `alpha` / `rank`", "2 x `rank`"},
                       2 * static_cast<double>(lora.rank), kPositive);
  lora.dropout = in.real({"dropout", "The dropout rate of the adapters' input"}, 0, kFraction);
  lora.targets =
      in.texts({"targets", "Globs of the linear layers that get adapters, or of their parts, such as `*.qkv.q`",
                "all in the blocks"});
  lora.parts = fused_parts_of(*config.family);
  const bool trains_tokens =
      config.model->as<TextModel>() != nullptr &&
      in.flag_or_auto({"tokens", "Whether the token table and the output layer train too. `auto`: if tokens are added"})
          .value_or(false);
  return {std::move(lora), trains_tokens};
}

}  // namespace

ParameterPolicy read_parameter_policy(Keys& in, Config& config) {
  const std::optional<LoraKeys> adapters =
      in.optional_section({"lora", "[Low-rank adapters](lora.md), which train in place of the weights"},
                          [&](Keys& inner) { return read_lora(inner, config); });
  std::vector<std::string> usual = config.model->training_defaults(config.pretrained.has_value()).freeze;
  if (adapters && usual.empty()) {
    usual = {"*"};
    if (config.model->as<Classifier>() != nullptr) usual.emplace_back("!head");
  }
  config.freeze = in.texts(Key("freeze", "Globs of the parameters that do not train",
                               "none; with `lora` or `prompts`, all but those and a classifier's head")
                               .inheriting(Inheritance::kNothing),
                           usual);
  ParameterPolicy policy{.frozen = config.freeze};
  policy.quantizes = in.choice({"frozen_precision",
                                "How the frozen linear layers of the blocks are stored. `auto` is the working "
                                "precision, and `nf4` [takes 4.5 bits](lora.md#qlora)"},
                               {"auto", "nf4"}, 0) == 1;
  if (!adapters) return policy;
  policy.lora = adapters->lora;
  policy.frozen.insert(policy.frozen.end(), {"!*.lora_a", "!*.lora_b"});
  if (adapters->trains_tokens) policy.frozen.insert(policy.frozen.end(), {"!" + nn::kTokenTable, "!head"});
  policy.has_base = config.pretrained && !embedding_file_of(config);
  return policy;
}

}  // namespace lockstep
