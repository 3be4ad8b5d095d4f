#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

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

std::string commented_members(const Json& object, const std::string& prefix, const std::string& indent,
                              const std::vector<KeyEntry>& catalog) {
  std::vector<std::string> members;
  for (const auto& item : object.items()) {
    const std::string key = prefix + item.key();
    const Json& value = item.value();
    const std::string text =
        value.is_object() && !value.empty()
            ? fmt::format("{{\n{}\n{}}}", commented_members(value, key + ".", indent + "  ", catalog), indent)
            : value.dump();
    members.push_back(fmt::format("{0}// {1}.\n{0}\"{2}\": {3}", indent,
                                  std::ranges::find(catalog, key, &KeyEntry::key)->plain_meaning(), item.key(), text));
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
  const std::string& text = shipped_configs().at(name);
  return fmt::format("{}{{\n  \"$schema\": {},\n\n{}\n}}\n", text.substr(0, text.find("\n{") + 1),
                     Json(schema_file).dump(), commented_members(parse_document(text), "", "  ", catalog_of_keys()));
}

}  // namespace lockstep
