#include "lockstep/config/config.h"

#include "config/definitions.h"
#include "lockstep/core/error.h"

namespace lockstep {
namespace {

Config read_config(const std::string& text, const std::vector<Setting>& settings, const Path& default_output_dir,
                   bool expand_paths) {
  Json document = parse_document(text);
  if (!document.is_object()) refuse("a config must be an object in {{ }}, got {}", quote(document));
  for (const Setting& setting : settings) apply(setting, document);

  Section root(document, "", expand_paths);
  Config config = read_definitions(root, default_output_dir);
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

Config Config::parse(const std::string& text, const Path& source, const std::vector<Setting>& settings) {
  return at_place(source.string(), [&] {
    return read_config(text, settings, std::filesystem::absolute("runs") / source.stem(), /*expand_paths=*/true);
  });
}

Config Config::load(const Path& file, const std::vector<Setting>& settings) {
  return parse(read_config_file(file), file, settings);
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
  return changes;
}

}  // namespace lockstep
