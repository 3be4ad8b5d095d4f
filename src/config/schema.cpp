#include "lockstep/config/schema.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "config/catalog.h"
#include "lockstep/keys/forms.h"

namespace lockstep {
namespace {

using Catalog = std::vector<KeyEntry>;

/// The schema rule that allows a section of this type only that type's keys.
Json keys_of_type(const Catalog& catalog, const std::string& section, const std::string& type) {
  std::vector<std::string> keys;
  for (const KeyEntry& entry : catalog) {
    if (entry.parent() != section) continue;
    if (entry.types.empty() || std::ranges::count(entry.types, type) > 0) keys.push_back(entry.last_part());
  }
  Json rule;
  rule["if"]["required"] = Json::array({"type"});
  rule["if"]["properties"]["type"]["const"] = type;
  rule["then"]["propertyNames"]["enum"] = keys;
  return rule;
}

/// The schema of an object that varies a section: the section's keys but for the `list` of variants, and its `own`.
Json schema_of_variant(Json section, const std::string& list, const Json& own) {
  section["properties"].erase(list);
  for (const auto& key : own["properties"].items()) {
    section["properties"][key.key()] = key.value();
    section["required"].push_back(key.key());
    for (Json& rule : section["allOf"]) rule["then"]["propertyNames"]["enum"].push_back(key.key());
  }
  return section;
}

Json schema_of_section(const Catalog& catalog, const std::string& section) {
  Json schema{{"type", "object"}, {"additionalProperties", false}};
  for (const KeyEntry& entry : catalog) {
    if (entry.parent() != section) continue;
    std::vector<Json> forms;
    for (Json each : entry.forms) {
      // An object without declared keys, such as the named sets of data.eval, takes any.
      const auto is_inside = [&](const KeyEntry& other) { return other.parent() == entry.key; };
      if (each == form::object() && std::ranges::any_of(catalog, is_inside))
        each = schema_of_section(catalog, entry.key);
      each.erase("title");
      if (each.contains("items")) each["items"].erase("title");
      forms.push_back(each);
    }
    std::string description = fmt::format("{}. Default: {}.", entry.plain_meaning(), entry.fallback);
    std::erase(description, '`');
    Json& property = schema["properties"][entry.last_part()];
    property["description"] = description;
    property.update(forms.size() == 1 ? forms.front() : Json{{"anyOf", forms}});
    if (entry.last_part() != "type") continue;
    for (const Json& type : forms.front()["enum"]) schema["allOf"].push_back(keys_of_type(catalog, section, type));
  }
  for (const KeyEntry& entry : catalog) {
    if (entry.parent() != section || entry.forms.front() != form::list(form::object())) continue;
    const Json variant = schema_of_variant(schema, entry.last_part(), schema_of_section(catalog, entry.key));
    schema["properties"][entry.last_part()]["anyOf"][0]["items"] = variant;
  }
  return schema;
}

std::string reference_row(const KeyEntry& entry) {
  std::vector<std::string> values;
  for (const Json& each : entry.forms) {
    if (each != form::null()) values.push_back(each["title"]);
  }
  const std::string types = entry.types.empty() ? "" : fmt::format(" For `{}`.", fmt::join(entry.types, "`, `"));
  return fmt::format("| `{}` | {} | {} | {}.{} |\n", entry.key.substr(entry.key.find('.') + 1), fmt::join(values, "; "),
                     entry.fallback, entry.meaning, types);
}

}  // namespace

std::string config_schema() {
  Json schema{{"$schema", "http://json-schema.org/draft-07/schema#"},
              {"title", "A Lockstep config"},
              {"allowComments", true},
              {"required", Json::array({"model", "data"})}};
  schema.update(schema_of_section(catalog_of_keys(), ""));
  schema["properties"]["$schema"]["type"] = "string";
  return schema.dump(1) + "\n";
}

std::string config_reference() {
  std::string page =
      "# Config reference\n\n`lockstep schema --markdown` writes this page. [Configuration](configuration.md) has the "
      "rules for the file as a whole.\n";
  bool in_table = false;
  for (const KeyEntry& entry : catalog_of_keys()) {
    if (entry.parent().empty()) {
      const bool is_section = std::ranges::count(entry.forms, form::object()) > 0;
      page += fmt::format("\n## {}\n\n{}.{}\n", entry.key, entry.meaning,
                          is_section ? "" : fmt::format(" Default: {}.", entry.fallback));
      in_table = false;
      continue;
    }
    if (!std::exchange(in_table, true)) page += "\n| Key | Values | Default | Meaning |\n|---|---|---|---|\n";
    page += reference_row(entry);
  }
  return page;
}

}  // namespace lockstep
