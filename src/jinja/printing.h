#pragma once

#include <optional>

#include "jinja/value.h"

namespace lockstep::jinja {

/// Appends Python's str() of the value.
void print(const Value& value, Storage& out);
Value to_text(const Value& value);

/// The arguments of Python's json.dumps().
struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  std::optional<std::string_view> indent;
  std::string_view item_separator = ", ";
  std::string_view key_separator = ": ";
};

Value to_json_text(const Value& value, const JsonStyle& style);

}  // namespace lockstep::jinja
