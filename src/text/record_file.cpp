#include "text/record_file.h"

#include <algorithm>
#include <array>

#include "lockstep/core/error.h"
#include "lockstep/core/units.h"
#include "text/json_records.h"
#include "text/parquet_records.h"
#include "text/table_records.h"

namespace lockstep {
namespace {

bool is_named(const std::filesystem::path& file, std::initializer_list<const char*> extensions) {
  const std::string name = in_lower_case(file.filename().string()) + ".";
  return std::ranges::any_of(extensions, [&](const char* part) { return name.find(part) != std::string::npos; });
}

bool has_json_name(const std::filesystem::path& file) { return is_named(file, {".json.", ".jsonl", ".ndjson."}); }

template <class Json>
Json as_object(Json record) {
  if (!record.is_object()) refuse("it must be an object in {{ }}");
  return record;
}

}  // namespace

std::size_t FileRecord::bytes() const {
  std::size_t total = json.size();
  for (const nlohmann::ordered_json& field : fields)
    total += sizeof(field) + (field.is_string() ? field.get_ref<const std::string&>().size() : 0);
  return total;
}

nlohmann::json FileRecord::take_fields() {
  return as_object(fields.is_null() ? parse_json_record(std::exchange(json, {})) : nlohmann::json(fields));
}

nlohmann::ordered_json FileRecord::take_fields_in_order() {
  return as_object(fields.is_null() ? parse_json_in_order(std::exchange(json, {})) : std::move(fields));
}

RecordFile::RecordFile(const std::filesystem::path& path, const std::vector<std::string>& keys, Expected expected) {
  auto bytes = std::make_unique<UnpackingReader>(path);
  if (expected != Expected::kPlain && starts_as_parquet(bytes->peek(8))) {
    const auto records = std::make_shared<ParquetRecords>(path, *bytes, keys);
    next_ = [records] { return records->next(); };
    bytes_read_ = [records] { return records->bytes_read(); };
    return;
  }
  TextFile& text = text_.emplace(std::move(bytes));
  bytes_read_ = [&text] { return text.bytes_read(); };
  if (expected == Expected::kPlain) return;

  const std::string_view start = text.peek();
  const bool must_be_table =
      is_named(path, {".csv."}) || (expected != Expected::kAnyButBareTsv && is_named(path, {".tsv."}));
  const bool must_be_json =
      has_json_name(path) || (expected == Expected::kRecords && !must_be_table && starts_with_bracket(start));
  if (must_be_json || starts_with_json_records(start)) {
    next_ = json_records(text);
  } else if (start.starts_with("sep=") && start.find('\n') == 5) {  // Excel's way to state the delimiter.
    next_ = table_records(text, text.next_line().value()[4], keys);
  } else if (const std::optional<char> delimiter =
                 find_delimiter(start, keys, /*may_be_prose=*/!must_be_table && expected != Expected::kRecords)) {
    next_ = table_records(text, *delimiter, keys);
  } else if (must_be_table) {
    next_ = table_records(text, likeliest_delimiter(start, is_named(path, {".tsv."}) ? '\t' : ','), keys);
  } else if (expected == Expected::kRecords && !start.empty()) {
    if (keys.empty()) refuse("{} is not JSON, Parquet, or a table whose first line names its columns", text.name());
    refuse(
        R"({} is not JSON, Parquet, or a table whose first line names the column "{}"; leave it out, or leave out the setting of that key)",
        text.name(), keys.front());
  }
}

bool has_name_of_records(const std::filesystem::path& file) {
  return has_json_name(file) || is_named(file, {".csv.", ".tsv.", ".parquet."});
}

std::optional<std::string> take_text(nlohmann::json& fields, const std::string& key) {
  nlohmann::json* value = &fields;
  for (std::string rest = key; !rest.empty() && !value->is_null();) {
    const std::string step = value->contains(rest) ? rest : rest.substr(0, rest.find('.'));
    if (!value->contains(step)) return {};
    value = &(*value)[step];
    rest.erase(0, step.size() + 1);
  }
  if (value->is_null()) return "";
  if (!value->is_string()) {
    refuse(R"(it has {} {} under "{}", and no text; name the right key in data.field or --field)",
           value->is_structured() ? "an" : "a", value->type_name(), key);
  }
  return std::move(value->get_ref<std::string&>());
}

std::string list_keys(const nlohmann::json& fields) {
  constexpr std::size_t kMostBytes = 300;
  std::string keys;
  const auto add = [&](const std::string& key) {
    if (keys.size() < kMostBytes) keys += fmt::format(R"({}"{:.60}")", keys.empty() ? "" : ", ", key);
  };
  for (const auto& field : fields.items()) {
    if (!field.value().is_object() || field.value().empty()) add(field.key());
    if (!field.value().is_object()) continue;
    for (const auto& inner : field.value().items()) add(field.key() + "." + inner.key());
  }
  return keys.empty() ? "none" : keys;
}

void refuse_missing_key(const std::string& file, const std::string& key, const std::string& keys_it_has) {
  refuse(
      R"(no record of {} has the key "{}", and the first has {}; name the right one in data.field or --field, or for pairs in data.source_field and data.target_field)",
      file, key, keys_it_has);
}

}  // namespace lockstep
