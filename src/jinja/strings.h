#pragma once

#include <optional>

#include "jinja/value.h"

/// What Python's strings can do, for the filters and the methods. An argument that is left out is None.
namespace lockstep::jinja {

enum class Sides : std::uint8_t { kLeft, kRight, kBoth };
enum class LetterCase : std::uint8_t { kLower, kUpper, kCapitalized };

/// The byte offset of `part`, or npos. Takes linear time, which std::string_view::find() does not promise.
std::size_t find_text(std::string_view text, std::string_view part);

Value stripped(const Value& text, const Value& characters, Sides sides);
/// In these two, a negative `limit` is no limit.
Value split_text(const Value& text, const Value& separator, int64_t limit);
Value replaced(const Value& text, std::string_view old, std::string_view replacement, int64_t limit);
Value split_lines(const Value& text);
Value in_case(const Value& text, LetterCase letter_case);
/// The method `title` starts a word after any character without case, and the filter only after a few.
Value titled_by_method(const Value& text);
Value titled_by_filter(const Value& text);
/// Gives markup, and leaves markup as it is.
Value html_escaped(const Value& text);
/// What int() or else float() reads in the text.
std::optional<Value> number_in(std::string_view text);

}  // namespace lockstep::jinja
