#include "jinja/characters.h"

#include <fmt/format.h>
#include <unicode/uchar.h>
#include <unicode/unistr.h>
#include <unicode/utf8.h>

#include <algorithm>

namespace lockstep::jinja {

Character take_first(std::string_view& text) {
  const int available = static_cast<int>(std::min<std::size_t>(text.size(), U8_MAX_LENGTH));
  int end = 0;
  UChar32 code = 0;
  U8_NEXT(text, end, available, code);  // NOLINT(bugprone-inc-dec-in-conditions)
  const Character character{code, text.substr(0, end)};
  text.remove_prefix(end);
  return character;
}

Character take_last(std::string_view& text) {
  std::size_t start = text.size() - 1;
  while (start > 0 && text.size() - start < U8_MAX_LENGTH && U8_IS_TRAIL(text[start])) --start;
  std::string_view tail = text.substr(start);
  Character character = take_first(tail);
  if (!tail.empty()) character = {-1, text.substr(text.size() - 1)};
  text.remove_suffix(character.bytes.size());
  return character;
}

std::string utf8_of(int code) {
  std::string bytes;
  return icu::UnicodeString(code).toUTF8String(bytes);
}

std::string hex_escape(int code) {
  if (code < 0x100) return fmt::format("\\x{:02x}", code);
  return code < 0x10000 ? fmt::format("\\u{:04x}", code) : fmt::format("\\U{:08x}", code);
}

// Python adds the four ASCII separators to Unicode's White_Space.
bool is_space(int code) { return (code >= 0x1C && code <= 0x1F) || u_isUWhiteSpace(code); }

bool is_printable(int code) { return code == ' ' || (U_GET_GC_MASK(code) & (U_GC_C_MASK | U_GC_Z_MASK)) == 0; }

std::string_view skip_space(std::string_view text) {
  for (std::string_view rest = text; !rest.empty() && is_space(take_first(rest).code);) text = rest;
  return text;
}

std::string_view drop_trailing_space(std::string_view text) {
  for (std::string_view rest = text; !rest.empty() && is_space(take_last(rest).code);) text = rest;
  return text;
}

}  // namespace lockstep::jinja
