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

/// Fills in the unset keys of `model` from the pretrained model's config.
void inherit_model(Json& document, const Path& default_output_dir, const DescribeModel& describe) {
  Json& model = document["model"];
  if (!model.is_object()) return;
  const auto pretrained = Keys(model, "model.", {.expand_paths = true}).path({"pretrained", ""});
  if (!pretrained) return;
  const auto output_dir = Keys(document, "", {.expand_paths = true}).path({"output_dir", ""}, default_output_dir);
  const Config source = at_place("model.pretrained", [&] { return describe(*pretrained, output_dir); });
  Json inherited = source.value("model");
  for (const auto& [name, key] : source.keys) {
    if (name != "model." + key.name) continue;
    if (key.inheritance == Inheritance::kNothing) inherited.erase(key.name);
    if (key.inheritance != Inheritance::kValue || !model.contains(key.name)) continue;
    if (strcasecmp(quote(model[key.name]).c_str(), quote(inherited[key.name]).c_str()) == 0) continue;
    refuse("{} is {}, but {} has {}; leave it out", name, quote(model[key.name]), pretrained->string(),
           quote(inherited[key.name]));
  }
  if (states_oblong_images(document)) inherited.erase("resize");  // See Preprocessing::Resize::kAuto.
  // A shorter model.context must not shrink the model, so max_context keeps the pretrained length.
  if (inherited.contains("context") && inherited["max_context"].is_null())
    inherited["max_context"] = inherited["context"];
  inherited.update(model, /*merge_objects=*/true);
  model = inherited;
}

Config read_document(Json document, Places places, const std::vector<Setting>& settings, const Path& default_output_dir,
                     bool expand_paths, const DescribeModel& describe = {}) {
  if (!document.is_object()) refuse("a config must be an object in {{ }}, got {}", quote(document));
  document.erase("$schema");  // Only editors use this key.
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
  config.resolved = std::make_shared<const Json>(root.resolved());
  try {
    if (expand_paths) config.text();  // Throws if a file name is not UTF-8, which JSON cannot hold.
  } catch (const Json::type_error&) {
    refuse("a path in data or output_dir is not valid UTF-8; rename the file or folder");
  }
  return config;
}

/// Appends the changes at and below `key`.
void find_changes(const std::string& key, const Json& before, const Json& after, const DeclaredKeys& declared,
                  std::vector<ConfigChange>& changes) {
  // The objects of a list have their keys declared by index. See Keys::variants().
  const auto inner_key = declared.lower_bound(key + "[");
  if (inner_key != declared.end() && inner_key->first.starts_with(key + "[") && before.size() == after.size()) {
    for (std::size_t index = 0; index < before.size(); ++index)
      find_changes(fmt::format("{}[{}]", key, index), before[index], after[index], declared, changes);
    return;
  }
  const auto has_declared_keys = [&](const Json& value) {
    return value.is_object() && (key.empty() || value.empty() || declared.contains(key + "." + value.begin().key()));
  };
  if (!has_declared_keys(before) || !has_declared_keys(after)) {
    if (before != after) changes.push_back({key, quote(before), quote(after), declared.at(key)});
    return;
  }
  Json both = before;
  both.update(after);
  for (const auto& item : both.items()) {
    const std::string& inner = item.key();
    find_changes(key.empty() ? inner : fmt::format("{}.{}", key, inner), before.value(inner, Json()),
                 after.value(inner, Json()), declared, changes);
  }
}

}  // namespace

std::optional<Path> embedding_file_of(const Config& config) {
  const auto* model = config.model->as<TextModel>();
  return model != nullptr ? model->embedding_file : std::nullopt;
}

Path usual_output_dir(const Path& config_file) { return std::filesystem::absolute("runs") / config_file.stem(); }

Config Config::parse(const std::string& text, const Path& source, const std::vector<Setting>& settings,
                     const DescribeModel& describe) {
  return at_place(source.string(), [&] {
    Places places;
    Json document = parse_document(text, &places);
    return read_document(std::move(document), std::move(places), settings, usual_output_dir(source),
                         /*expand_paths=*/true, describe);
  });
}

Config Config::load(const Path& file, const std::vector<Setting>& settings, const DescribeModel& describe) {
  return parse(read_config_file(file), file, settings, describe);
}

Config Config::from_json(Json document, const std::vector<Setting>& settings) {
  return read_document(std::move(document), {}, settings, {}, /*expand_paths=*/false);
}

Config Config::from_text(const std::string& text, const std::vector<Setting>& settings) {
  Json document = parse_document(text);
  for (const Setting& setting : settings_implied_by_age(document)) apply(setting, document);
  return from_json(std::move(document), settings);
}

Config Config::with_users_settings(const std::vector<Setting>& settings, const Path& source) const {
  return at_place(source.string(), [&] { return read_document(*resolved, {}, settings, {}, /*expand_paths=*/true); });
}

Json Config::value(const std::string& key) const {
  std::string path = "/" + key;
  std::ranges::replace(path, '.', '/');
  const Json::json_pointer pointer(path);
  return resolved->contains(pointer) ? resolved->at(pointer) : Json();
}

Setting section_setting(const Path& file, const std::string& key) {
  const std::string text = read_config_file(file);
  return at_place(file.string(), [&] {
    const Json document = parse_document(text);
    if (!document.contains(key)) refuse("{} is required", key);
    return Setting{key, document[key]};
  });
}

std::vector<ConfigChange> config_changes(const Config& before, const Config& after) {
  std::vector<ConfigChange> changes;
  DeclaredKeys declared = after.keys;
  declared.insert(before.keys.begin(), before.keys.end());
  find_changes("", *before.resolved, *after.resolved, declared, changes);
  return changes;
}

}  // namespace lockstep
