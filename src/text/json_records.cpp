#include "text/json_records.h"

#include <algorithm>

#include "lockstep/core/error.h"
#include "lockstep/formats/json_limits.h"

namespace lockstep {
namespace {

constexpr const char* kJsonSpace = " \t\r\n";

/// Whether the text begins with a \uXXXX escape whose first hex digit is "d" and whose second is in `second_digits`.
bool starts_with_surrogate(std::string_view text, std::string_view second_digits) {
  return text.size() >= 6 && text.starts_with("\\u") && (text[2] == 'd' || text[2] == 'D') &&
         second_digits.find(text[3]) != std::string_view::npos;
}

/// Replaces what Python writes but JSON forbids: NaN and Infinity with null, and lone surrogates with U+FFFD.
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

std::string_view without_json_space(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(kJsonSpace), text.size()));
}

/// A TextFile::Measure that takes the next element of an array of objects, with the bracket or comma before it.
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

std::optional<FileRecord> next_json_line(TextFile& file, int64_t& lines) {
  while (std::optional<std::string> line = file.next_line()) {
    ++lines;
    if (!without_json_space(*line).empty())
      return FileRecord{.json = std::move(*line), .unit = "line", .number = lines};
  }
  return {};
}

std::optional<FileRecord> next_json_element(TextFile& file, int64_t& elements) {
  std::string piece = file.next(through_next_element).value_or("");
  const std::size_t start = std::min(piece.find('{'), piece.size());
  std::string before = piece.substr(0, start);
  std::erase_if(before, [](char letter) { return std::isspace(static_cast<unsigned char>(letter)) != 0; });
  const bool is_first = elements++ == 0;
  if (start == piece.size() && before == (is_first ? "[]" : "]")) return {};
  if (start == piece.size() || before != (is_first ? "[" : ",")) {
    refuse(
        "{}: element {}: the file must be one whole array of objects, or have an object on each line; it may be cut "
        "short",
        file.name(), elements);
  }
  return FileRecord{.json = std::move(piece.erase(0, start)), .unit = "element", .number = elements};
}

template <class Json>
Json parse_within(const std::string& record, const JsonLimits& limits) {
  check_json_limits(record, limits);
  Json object = Json::parse(record, nullptr, /*allow_exceptions=*/false);
  try {
    return object.is_discarded() ? Json::parse(as_strict_json(record)) : std::move(object);
  } catch (const nlohmann::json::exception& error) {
    refuse("{:.200}. Each record must be one JSON object in UTF-8, on a line or in an array",
           without_library_code(error.what()));
  }
}

}  // namespace

bool starts_with_bracket(std::string_view start) { return without_json_space(start).find_first_of("{[") == 0; }

bool starts_with_json_records(std::string_view start) {
  start = without_json_space(start);
  const bool is_array = start.starts_with('[');
  if (is_array) start = without_json_space(start.substr(1));
  if (!start.starts_with('{') || !without_json_space(start.substr(1)).starts_with('"')) return false;
  const std::size_t length = through_next_element(start);
  // The first record may go on beyond these bytes.
  if (length == 0) return is_array || start.find('\n') == std::string_view::npos;
  const std::string_view first = start.substr(0, length);
  const std::string_view rest = without_json_space(start.substr(length));
  const bool fits =
      is_array ? rest.find_first_of(",]") == 0 : first.find('\n') == std::string_view::npos && rest.starts_with('{');
  const bool is_whole_line = !is_array && rest.empty() && first.find('\n') == std::string_view::npos;
  return (fits || is_whole_line) && nlohmann::json::accept(as_strict_json(first));
}

NextRecord json_records(TextFile& file) {
  const auto next = without_json_space(file.peek()).starts_with('[') ? next_json_element : next_json_line;
  return [&file, next, count = int64_t{0}]() mutable { return next(file, count); };
}

nlohmann::json parse_json_record(const std::string& record) {
  return parse_within<nlohmann::json>(record, {.depth = 64, .values = 1'000'000});
}

// An ordered object is searched from its start for each new key.
nlohmann::ordered_json parse_json_in_order(const std::string& record) {
  return parse_within<nlohmann::ordered_json>(record, {.depth = 64, .values = 1'000'000, .keys = 10'000});
}

}  // namespace lockstep
