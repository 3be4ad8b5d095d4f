#include "data/record_labels.h"

#include <algorithm>
#include <map>
#include <set>

#include "lockstep/core/error.h"
#include "lockstep/core/units.h"
#include "lockstep/text/folding.h"
#include "lockstep/text/records.h"
#include "lockstep/text/sentence_pairs.h"

namespace lockstep {
namespace {

using OrderedJson = nlohmann::ordered_json;

std::string label_text(const OrderedJson& value) {
  if (value.is_structured()) refuse("a label must be a name or a number, and here is an {}", value.type_name());
  if (value.is_null()) return "";
  const std::string text = value.is_string() ? std::string(trimmed(value.get<std::string>())) : value.dump();
  const std::optional<int64_t> number = whole_number_in(text);
  return number ? std::to_string(*number) : text;
}

std::vector<std::string> split_labels(std::string_view cell, const std::string& separator) {
  std::vector<std::string> labels;
  for (std::size_t start = 0, end = 0; start <= cell.size(); start = end + separator.size()) {
    end = std::min(cell.find(separator, start), cell.size());
    if (std::string label = label_text(cell.substr(start, end - start)); !label.empty())
      labels.push_back(std::move(label));
  }
  return labels;
}

/// A cell of a CSV may spell out a list, as JSON or Python writes one.
OrderedJson list_spelled_in(const OrderedJson& cell) {
  std::string text(cell.is_string() ? trimmed(cell.get_ref<const std::string&>()) : "");
  if (!text.starts_with('[') || !text.ends_with(']')) return {};
  if (text.find('"') == std::string::npos) std::ranges::replace(text, '\'', '"');
  return OrderedJson::parse(text, nullptr, /*allow_exceptions=*/false);
}

std::vector<std::string> labels_of_flags(const OrderedJson& record, const std::vector<std::string>& columns) {
  static const std::map<std::string, bool> flags{{"1", true},   {"true", true},   {"yes", true}, {"0", false},
                                                 {"-1", false}, {"false", false}, {"no", false}, {"", false}};
  std::vector<std::string> labels;
  for (const std::string& column : columns) {
    const std::string cell = label_text(record[require_column(record, column, {}, "data.label")]);
    const auto flag = flags.find(in_lower_case(cell));
    if (flag == flags.end())
      refuse(R"(its "{}" must be 0 or 1, as data.label lists several columns, got "{:.60}")", column, cell);
    if (flag->second) labels.push_back(column);
  }
  return labels;
}

/// A class whose name is a list of others, or of words that have more combinations than there are words. Else "".
std::string find_joined_label(const std::vector<std::string>& classes, const std::string& separator) {
  const std::set<std::string> whole(classes.begin(), classes.end());
  std::set<std::string> words;
  std::string joined;
  for (const std::string& name : classes) {
    const std::vector<std::string> parts = split_labels(name, separator);
    words.insert(parts.begin(), parts.end());
    if (parts.size() < 2) continue;
    if (std::ranges::all_of(parts, [&](const std::string& part) { return whole.contains(part); })) return name;
    joined = name;
  }
  return words.size() < classes.size() || separator == ";" || separator == "|" ? joined : "";
}

}  // namespace

LabelColumns::LabelColumns(Keys& keys)
    : names(keys.texts(Key("label",
                           "The key or column of the label. For images also a list of columns, [one for each "
                           "class](images.md#several-labels)",
                           "the first of `label`, `labels`, `class`, `category` and `cls`")
                           .describing_files())),
      separator(keys.text(Key("label_separator",
                              "What stands between several labels in one cell. `none`: a cell is one label. `auto` is "
                              "the same, but refuses a label that is a list of others")
                              .describing_files(),
                          "auto")) {}

std::optional<std::string> find_column(const OrderedJson& record, const std::string& stated,
                                       const std::vector<std::string>& usual) {
  if (!stated.empty()) return record.contains(stated) ? std::optional(stated) : std::nullopt;
  for (const std::string& name : usual) {
    for (const auto& field : record.items()) {
      if (in_lower_case(std::string(trimmed(field.key()))) == name) return field.key();
    }
  }
  return {};
}

std::string require_column(const OrderedJson& record, const std::string& stated, const std::vector<std::string>& usual,
                           const char* setting) {
  if (const std::optional<std::string> column = find_column(record, stated, usual)) return *column;
  std::string keys;
  for (const auto& field : record.items()) keys += fmt::format(R"({}"{:.60}")", keys.empty() ? "" : ", ", field.key());
  refuse(R"(it has no "{}", only {:.300}; name the right key or column in {})", stated.empty() ? usual.front() : stated,
         keys, setting);
}

std::string label_column_of(const OrderedJson& record, const LabelColumns& columns) {
  return require_column(record, columns.names.empty() ? "" : columns.names.front(),
                        {"label", "labels", "class", "category", "cls"}, "data.label");
}

std::optional<std::vector<std::string>> labels_in(const OrderedJson& record, const LabelColumns& columns) {
  if (columns.names.size() > 1) return labels_of_flags(record, columns.names);
  const OrderedJson& cell = record[label_column_of(record, columns)];
  const OrderedJson spelled = columns.separator == "none" ? OrderedJson() : list_spelled_in(cell);
  std::vector<std::string> labels;
  if (cell.is_array() || spelled.is_array()) {
    for (const OrderedJson& item : cell.is_array() ? cell : spelled) labels.push_back(label_text(item));
    std::erase(labels, "");
  } else if (const std::string text = label_text(cell); text.empty()) {
    return {};
  } else {
    const bool is_whole = columns.separator == "auto" || columns.separator == "none" || columns.separator.empty();
    labels = is_whole ? std::vector{text} : split_labels(text, columns.separator);
  }
  if (std::set(labels.begin(), labels.end()).size() < labels.size())
    refuse("it lists a label twice; a list must name the classes that are present, and not hold a 0 or 1 for each");
  return labels;
}

void refuse_doubtful_classes(const std::vector<std::string>& classes, const LabelColumns& columns) {
  std::map<std::string, std::string> spellings;
  for (const std::string& name : classes) {
    const std::string& other = spellings.try_emplace(folded(name), name).first->second;
    if (other != name)
      refuse(R"(the labels "{:.60}" and "{:.60}" differ only in case or in how a letter is encoded; correct one)",
             other, name);
  }
  if (columns.separator != "auto") return;
  for (const char* separator : {";", "|", ",", " "}) {
    const std::string joined = find_joined_label(classes, separator);
    if (joined.empty()) continue;
    refuse(R"(the label "{:.60}" looks like several; set data.label_separator to "{}" if it is, and else to "none")",
           joined, separator);
  }
}

}  // namespace lockstep
