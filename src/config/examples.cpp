#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <sstream>
#include <utility>

#include "config/catalog.h"
#include "lockstep/config/schema.h"
#include "lockstep/core/error.h"

namespace lockstep {
namespace {

const std::map<std::string, std::string>& shipped_configs() {
  static const std::map<std::string, std::string> by_name{
#include <examples.inc>
  };
  return by_name;
}

/// A key's meaning, its choices and its default, as comment lines.
std::string comment_on(const KeyEntry& entry, const std::string& indent) {
  constexpr std::size_t kColumns = 110;
  std::string text = entry.plain_meaning() + ".";
  const Json& form = entry.forms.front();
  if (entry.forms.size() == 1 && form.contains("enum"))
    text += fmt::format(" One of {}.", fmt::join(form["enum"].get<std::vector<std::string>>(), ", "));
  if (!entry.parent().empty() && entry.fallback != "none" && !entry.fallback.starts_with("required"))
    text += fmt::format(" Default: {}.", without_markup(entry.fallback));

  std::string lines;
  std::string line = indent + "//";
  std::istringstream words(text);
  for (std::string word; words >> word; line += " " + word) {
    if (line.size() + word.size() >= kColumns) lines += std::exchange(line, indent + "//") + "\n";
  }
  return lines + line;
}

std::string commented_members(const Json& object, const std::string& prefix, const std::string& indent,
                              const std::vector<KeyEntry>& catalog) {
  std::vector<std::string> members;
  for (const auto& item : object.items()) {
    const std::string key = prefix + item.key();
    const Json& value = item.value();
    // An object may also be one value, as the named sets of data.eval are.
    const bool is_section = value.is_object() && !value.empty() &&
                            std::ranges::count(catalog, key + "." + value.begin().key(), &KeyEntry::key) > 0;
    const std::string text =
        is_section ? fmt::format("{{\n{}\n{}}}", commented_members(value, key + ".", indent + "  ", catalog), indent)
                   : value.dump();
    const std::string comment = comment_on(*std::ranges::find(catalog, key, &KeyEntry::key), indent);
    members.push_back(fmt::format("{}\n{}\"{}\": {}", comment, indent, item.key(), text));
  }
  return fmt::format("{}", fmt::join(members, prefix.empty() ? ",\n\n" : ",\n"));
}

}  // namespace

std::vector<std::string> example_names() {
  std::vector<std::string> names;
  for (const auto& example : shipped_configs()) names.push_back(example.first);
  return names;
}

std::string commented_example(const std::string& name, const std::string& schema_file) {
  static const std::vector<KeyEntry> catalog = catalog_of_keys();
  const std::string& text = shipped_configs().at(name);
  return fmt::format("{}{{\n  \"$schema\": {},\n\n{}\n}}\n", text.substr(0, text.find("\n{") + 1),
                     Json(schema_file).dump(), commented_members(parse_document(text), "", "  ", catalog));
}

}  // namespace lockstep
