#include "config/catalog.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <regex>

#include "config/definitions.h"
#include "lockstep/core/error.h"
#include "lockstep/models/families.h"

namespace lockstep {
namespace {

template <class T>
void add_once(std::vector<T>& list, const T& item) {
  if (std::find(list.begin(), list.end(), item) == list.end()) list.push_back(item);
}

std::string shown_default(const Json& use) {
  if (use.contains("required")) return "required";
  const Json fallback = use.value("default", Json());
  if (fallback.empty()) return "none";
  if (fallback.is_number_float()) return fmt::format("{}", fallback.get<double>());
  if (fallback.is_number()) return fallback.dump();
  return fmt::format("`{}`", fallback.is_string() ? fallback.get<std::string>() : fallback.dump());
}

std::string section_of(const std::string& key) { return key.substr(0, key.find('.')); }

/// Builds the catalog of keys by parsing probe configs and recording which keys are read.
class Cataloguer {
 public:
  /// Parses a probe config with these types of model, data, optimizer and schedule. A data type that does not suit the
  /// model adds no keys.
  void read(const std::vector<Setting>& types) {
    Json probe{{"model", Json::object()}, {"data", Json::object()}, {"train", {{"steps", 1}}}};
    for (const Setting& type : types) apply(type, probe);
    Json uses = Json::object();
    DeclaredKeys declared;
    Keys root(probe, "", {.declared = &declared, .uses = &uses});
    try {
      read_definitions(root, {});
    } catch (const Error&) {
      return;
    }
    std::size_t place = 0;  // A new key is inserted after the key that was read before it.
    for (const auto& use : uses.items()) {
      const std::string& name = use.key();
      auto entry = std::ranges::find(entries_, name, &KeyEntry::key);
      if (entry == entries_.end())
        entry = entries_.insert(end_of_new_keys(name, place), {.key = name, .meaning = declared.at(name).meaning});
      place = entry - entries_.begin() + 1;
      for (const Json& form : use.value()["forms"]) add_once(entry->forms, form);
      const Json& section = root.resolved()[section_of(name)];
      const std::string type = section.contains("type") ? section["type"].get<std::string>() : "";
      if (!type.empty()) add_once(entry->types, type);
      const std::string stated = declared.at(name).default_text;
      add_once(types_by_default_[name][stated.empty() ? shown_default(use.value()) : stated], type);
    }
  }

  /// The choices of a section's `type`.
  std::vector<std::string> types_of(const std::string& section) const {
    return std::ranges::find(entries_, section + ".type", &KeyEntry::key)->forms.front()["enum"];
  }

  std::vector<KeyEntry> finish() {
    for (KeyEntry& entry : entries_) {
      entry.fallback = describe_defaults(entry);
      if (!entry.types.empty() && entry.types.size() == types_of(section_of(entry.key)).size()) entry.types.clear();
    }
    return std::move(entries_);
  }

 private:
  /// Where to insert a new key. A required key is declared before it is read, and so perhaps before its section.
  std::vector<KeyEntry>::iterator end_of_new_keys(const std::string& name, std::size_t place) {
    const auto section = std::ranges::find(entries_, section_of(name), &KeyEntry::key);
    if (section == entries_.end()) return entries_.end();
    const bool follows_sibling = place > 0 && section_of(entries_[place - 1].key) == section_of(name);
    return follows_sibling ? entries_.begin() + static_cast<std::ptrdiff_t>(place) : section + 1;
  }

  /// Describes the commonest default and then the exceptions, such as "0; 0.1 for `b`".
  std::string describe_defaults(const KeyEntry& entry) const {
    const auto& types_by_default = types_by_default_.at(entry.key);
    const auto commonest =
        std::ranges::max_element(types_by_default, {}, [](const auto& each) { return each.second.size(); });
    std::string text = commonest->first;
    std::size_t types = commonest->second.size();
    for (const auto& [fallback, its_types] : types_by_default) {
      if (fallback == commonest->first) continue;
      text += fmt::format("; {} for `{}`", fallback, fmt::join(its_types, "`, `"));
      types += its_types.size();
    }
    if (types > std::max<std::size_t>(1, entry.types.size()))
      fail("the default of {} depends on another section, so its Key must tell it", entry.key);
    return text;
  }

  std::vector<KeyEntry> entries_;
  // For each key and each of its defaults, the section types that have that default.
  std::map<std::string, std::map<std::string, std::vector<std::string>>> types_by_default_;
};

}  // namespace

std::string without_markup(const std::string& markdown) {
  static const std::regex markup(R"(\[([^\]]+)\]\([^)]+\)|`)");
  return std::regex_replace(markdown, markup, "$1");
}

std::vector<KeyEntry> catalog_of_keys() {
  Cataloguer cataloguer;
  for (const Family& family : all_families()) cataloguer.read({Setting{"model.type", family.name}});
  for (const std::string section : {"data", "optimizer", "schedule"}) {
    for (const std::string& type : cataloguer.types_of(section)) {
      for (const Family& family : all_families())
        cataloguer.read({Setting{"model.type", family.name}, Setting{section + ".type", type}});
    }
  }
  return cataloguer.finish();
}

}  // namespace lockstep
