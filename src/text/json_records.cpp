#include "text/json_records.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>

#include "lockstep/core/error.h"
#include "lockstep/core/units.h"
#include "lockstep/formats/json_limits.h"

namespace lockstep {
namespace {

constexpr const char* kJsonSpace = " \t\r\n";

/// Whether the text begins with the escape of a UTF-16 unit whose first two digits are "d" and one of `second_digits`.
bool starts_with_surrogate(std::string_view text, std::string_view second_digits) {
  return text.size() >= 6 && text.starts_with("\\u") && (text[2] == 'd' || text[2] == 'D') &&
         second_digits.find(text[3]) != std::string_view::npos;
}

/// Python writes NaN, Infinity and half of a surrogate pair, none of which is JSON. They become null and U+FFFD.
std::string as_strict_json(std::string_view rest) {
  constexpr std::string_view kHigh = "89abAB";
  constexpr std::string_view kLow = "cdefCDEF";
  std::string strict;
  const auto replace = [&](std::size_t length, std::string_view with) {
    strict += with;
    rest.remove_prefix(std::min(length, rest.size()));
  };
  const auto keep = [&](std::size_t length) { replace(length, rest.substr(0, length)); };
  for (bool in_string = false; !rest.empty();) {
    if (!in_string && rest.starts_with("NaN")) {
      replace(3, "null");
    } else if (!in_string && (rest.starts_with("Infinity") || rest.starts_with("-Infinity"))) {
      replace(rest.find('y') + 1, "null");
    } else if (starts_with_surrogate(rest, kHigh) && starts_with_surrogate(rest.substr(6), kLow)) {
      keep(12);
    } else if (starts_with_surrogate(rest, kHigh) || starts_with_surrogate(rest, kLow)) {
      replace(6, "\\ufffd");
    } else {
      in_string = in_string != (rest.front() == '"');
      keep(rest.front() == '\\' ? 2 : 1);
    }
  }
  return strict;
}

nlohmann::json parse_record(const std::string& record) {
  check_json_limits(record, {.depth = 64, .values = 1'000'000});
  nlohmann::json object = nlohmann::json::parse(record, nullptr, /*allow_exceptions=*/false);
  try {
    return object.is_discarded() ? nlohmann::json::parse(as_strict_json(record)) : std::move(object);
  } catch (const nlohmann::json::exception& error) {
    refuse("{:.200}. Each record must be one JSON object in UTF-8, on a line or in an array",
           without_library_code(error.what()));
  }
}

}  // namespace

bool has_json_name(const std::filesystem::path& file) {
  const std::string name = in_lower_case(file.filename().string()) + ".";
  return std::ranges::any_of(std::array{".json.", ".jsonl", ".ndjson."},
                             [&](const char* part) { return name.find(part) != std::string::npos; });
}

RecordLayout layout_of(std::string_view start, const std::string& field, bool known) {
  const auto skip_space = [](std::string_view text) {
    return text.substr(std::min(text.find_first_not_of(kJsonSpace), text.size()));
  };
  start = skip_space(start);
  const RecordLayout layout = start.starts_with('[') ? RecordLayout::kArray : RecordLayout::kLines;
  if (known) return layout;
  if (layout == RecordLayout::kArray) start = skip_space(start.substr(1));
  if (!start.starts_with('{') || start.find('"' + field + '"') == std::string_view::npos) return RecordLayout::kNone;
  const std::size_t length = layout == RecordLayout::kArray ? through_next_element(start) : start.find('\n') + 1;
  // The first record may go on beyond these bytes.
  return length == 0 || nlohmann::json::accept(as_strict_json(start.substr(0, length))) ? layout : RecordLayout::kNone;
}

std::size_t through_next_element(std::string_view text) {
  int64_t depth = 0;
  bool in_string = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '"') in_string = !in_string;
    if (in_string) {
      at += text[at] == '\\' ? 1 : 0;
    } else if (text[at] == '{') {
      ++depth;
    } else if (text[at] == '}' && --depth <= 0) {
      return at + 1;
    }
  }
  return 0;
}

RecordText text_of_record(const std::string& record, const std::string& field) {
  constexpr std::size_t kMostBytesOfKeys = 300;
  nlohmann::json object = parse_record(record);
  if (!object.is_object()) refuse(R"(it must be an object in {{ }}, with its text under "{}")", field);
  if (!object.contains(field)) {
    RecordText none{.has_field = false};
    for (const auto& item : object.items()) {
      if (none.keys.size() < kMostBytesOfKeys)
        none.keys += fmt::format(R"({}"{:.60}")", none.keys.empty() ? "" : ", ", item.key());
    }
    return none;
  }
  nlohmann::json& value = object[field];
  if (value.is_null()) return {};
  if (!value.is_string()) {
    refuse(R"(it has {} {} under "{}", and no text; name the right key in data.field or --field)",
           value.is_structured() ? "an" : "a", value.type_name(), field);
  }
  return {std::move(value.get_ref<std::string&>())};
}

}  // namespace lockstep
