#include "hub/sentence_modules.h"

#include <fmt/ranges.h>

namespace lockstep::hub {
namespace {

/// Older versions have a flag for each mode.
std::string pooling_of(const Json& settings) {
  const std::map<std::string, std::string> ours{
      {"mean", "mean"}, {"mean_tokens", "mean"}, {"cls", "first"}, {"cls_token", "first"}, {"lasttoken", "last"}};
  const std::string flag = "pooling_mode_";
  std::vector<std::string> modes;
  for (const Json& mode : value_of(settings, "pooling_mode", Json::array())) modes.push_back(mode);
  for (const auto& item : settings.items()) {
    if (item.key().starts_with(flag) && item.value() == true) modes.push_back(item.key().substr(flag.size()));
  }
  if (modes.size() != 1 || !ours.contains(modes.front()))
    refuse("it pools by {:.100}, and only one of mean, cls and lasttoken is supported",
           fmt::to_string(fmt::join(modes, " and ")));
  return ours.at(modes.front());
}

void read_modules(const Path& folder, Json& model) {
  std::optional<Path> pooling;
  with_json(folder / "modules.json", [&](const Json& modules) {
    for (const Json& module : modules) {
      const auto type = module.at("type").get<std::string>();
      if (type.ends_with(".Pooling")) {
        pooling = folder / Path(module.at("path").get<std::string>()).filename() / "config.json";
      } else if (type.ends_with(".Normalize")) {
        model["unit_length"] = true;
      } else if (!type.ends_with(".Transformer")) {
        refuse("it has the module {:.100}, and only Transformer, Pooling and Normalize are supported", type);
      }
    }
  });
  if (pooling) model["pooling"] = with_json(*pooling, pooling_of);
}

}  // namespace

void read_sentence_modules(const Path& folder, Json& model) {
  if (is_present(folder / "modules.json")) read_modules(folder, model);
  // transformers and newer versions of sentence-transformers keep the length in the tokenizer's settings.
  for (const auto& [file, key] :
       {std::pair{"tokenizer_config.json", "model_max_length"}, {"sentence_bert_config.json", "max_seq_length"}}) {
    if (!is_present(folder / file)) continue;
    with_json(folder / file, [&, key = key](const Json& settings) {
      if (settings.contains("max_seq_length") && !settings.contains("tokenizer_class"))
        require(settings, "do_lower_case", false);
      model["context"] = std::min(model["max_context"], value_of(settings, key, model["context"]));
    });
  }
}

}  // namespace lockstep::hub
