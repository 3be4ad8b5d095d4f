#include "lockstep/config/config.h"

#include <strings.h>

#include <array>

#include "config/definitions.h"
#include "lockstep/core/error.h"
#include "lockstep/keys/paths.h"

namespace lockstep {
namespace {

bool states_oblong_images(const Json& document) {
  return std::ranges::any_of(std::array{"model", "data"}, [&](const char* section) {
    const bool has_size = document.contains(section) && document[section].contains("image_size");
    const Json size = has_size ? document[section]["image_size"] : Json();
    return size.is_array() && size.size() == 2 && size[0] != size[1];
  });
}

/// Fills in the keys of `model` that are not stated from the pretrained model's.
void inherit_model(Json& document, const Path& default_output_dir, const DescribeModel& describe) {
  Json& model = document["model"];
  if (!model.is_object()) return;
  const auto pretrained = Keys(model, "model.", {.expand_paths = true}).path({"pretrained", ""});
  if (!pretrained) return;
  const auto output_dir = Keys(document, "", {.expand_paths = true}).path({"output_dir", ""}, default_output_dir);
  const Config source =
      at_place("model.pretrained", [&] { return Config::from_resolved(describe(*pretrained, output_dir)); });
  Json inherited = Json::parse(source.resolved)["model"];
  for (const auto& [name, key] : source.keys) {
    if (name != "model." + key.name) continue;
    if (key.inheritance == Inheritance::kNothing) inherited.erase(key.name);
    if (key.inheritance != Inheritance::kValue || !model.contains(key.name)) continue;
    if (strcasecmp(quote(model[key.name]).c_str(), quote(inherited[key.name]).c_str()) == 0) continue;
    refuse("{} is {}, but {} has {}; leave it out", name, quote(model[key.name]), pretrained->string(),
           quote(inherited[key.name]));
  }
  if (states_oblong_images(document)) inherited.erase("resize");  // See Preprocessing::Resize::kAuto.
  // Shorter samples leave the model as it is.
  if (inherited.contains("context") && inherited["max_context"].is_null())
    inherited["max_context"] = inherited["context"];
  inherited.update(model, /*merge_objects=*/true);
  model = inherited;
}

Config read_config(const std::string& text, const std::vector<Setting>& settings, const Path& default_output_dir,
                   bool expand_paths, const DescribeModel& describe = {}) {
  Places places;
  Json document = parse_document(text, &places);
  if (!document.is_object()) refuse("a config must be an object in {{ }}, got {}", quote(document));
  document.erase("$schema");  // It is for editors.
  for (const Setting& setting : settings) {
    apply(setting, document);
    std::erase_if(places.offsets,
                  [&](const auto& place) { return (place.first + ".").starts_with(setting.key + "."); });
  }
  if (describe && document.contains("model")) inherit_model(document, default_output_dir, describe);

  DeclaredKeys declared;
  Keys root(document, "", {.expand_paths = expand_paths, .places = &places, .declared = &declared});
  Config config = read_definitions(root, default_output_dir);
  config.keys = std::move(declared);
  try {
    config.resolved = root.resolved().dump(2) + "\n";
  } catch (const Json::type_error&) {
    refuse("a path in data or output_dir is not valid UTF-8; rename the file or folder");
  }
  return config;
}

void find_changes(const std::string& key, const Json& before, const Json& after, std::vector<ConfigChange>& changes) {
  if (!before.is_object() || !after.is_object()) {
    if (before != after) changes.push_back({key, quote(before), quote(after)});
    return;
  }
  Json both = before;
  both.update(after);
  for (const auto& item : both.items()) {
    const std::string& inner = item.key();
    find_changes(key.empty() ? inner : fmt::format("{}.{}", key, inner), before.value(inner, Json()),
                 after.value(inner, Json()), changes);
  }
}

}  // namespace

std::optional<Path> embedding_file_of(const Config& config) {
  const auto* model = config.model->as<TextModel>();
  return model != nullptr ? model->embedding_file : std::nullopt;
}

DataConfig with_patterns_expanded(DataConfig data) {
  const auto expand = [](std::vector<Path>& paths) {
    for (const Path& path : std::exchange(paths, {}))
      std::ranges::move(files_matching(path), std::back_inserter(paths));
  };
  std::visit(
      [&]<class Source>(Source& source) {
        if constexpr (std::is_same_v<Source, ParallelTextConfig>) {
          for (PairFiles* files : {&source.train, &source.eval}) {
            expand(files->sources);
            expand(files->targets);
            if (files->targets.empty() || files->targets.size() == files->sources.size()) continue;
            refuse("`data` names {} sources and {} targets; they must be as many", files->sources.size(),
                   files->targets.size());
          }
        } else if constexpr (std::is_base_of_v<TokenStreamConfig, Source>) {
          std::ranges::for_each(source.train, expand);
          expand(source.eval);
        } else if constexpr (requires { source.train; }) {
          expand(source.train);
          expand(source.eval);
        }
      },
      data);
  return data;
}

const TokenStreamConfig* token_stream_of(const DataConfig& data) {
  if (const auto* text = std::get_if<TextConfig>(&data)) return text;
  return std::get_if<TokenFilesConfig>(&data);
}

const TokenizerChoice* tokenizer_choice_of(const DataConfig& data) {
  if (const auto* pairs = std::get_if<ParallelTextConfig>(&data)) return &pairs->tokenizer;
  const TokenStreamConfig* stream = token_stream_of(data);
  return stream != nullptr ? &stream->tokenizer : nullptr;
}

Path usual_output_dir(const Path& config_file) { return std::filesystem::absolute("runs") / config_file.stem(); }

Config Config::parse(const std::string& text, const Path& source, const std::vector<Setting>& settings,
                     const DescribeModel& describe) {
  return at_place(source.string(), [&] {
    return read_config(text, settings, usual_output_dir(source), /*expand_paths=*/true, describe);
  });
}

Config Config::load(const Path& file, const std::vector<Setting>& settings, const DescribeModel& describe) {
  return parse(read_config_file(file), file, settings, describe);
}

Config Config::from_resolved(const std::string& resolved, const std::vector<Setting>& settings) {
  return read_config(resolved, settings, {}, /*expand_paths=*/false);
}

Setting section_setting(const Path& file, const std::string& key) {
  const std::string text = read_config_file(file);
  return at_place(file.string(), [&] {
    const Json document = parse_document(text);
    if (!document.contains(key)) refuse("{} is required", key);
    return Setting{key, document[key].dump()};
  });
}

std::vector<ConfigChange> config_changes(const Config& before, const Config& after) {
  std::vector<ConfigChange> changes;
  find_changes("", Json::parse(before.resolved), Json::parse(after.resolved), changes);
  for (ConfigChange& change : changes) {
    const Key& key = (after.keys.contains(change.key) ? after : before).keys.at(change.key);
    change.effect = key.effect.value();
    change.is_free_after_training = key.is_free_after_training;
  }
  return changes;
}

}  // namespace lockstep
