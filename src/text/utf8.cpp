#include "text/utf8.h"

#include <algorithm>
#include <array>

namespace lockstep::text {
namespace {

constexpr auto kWhiteSpace = std::to_array<std::string_view>(
    {" ",      "\t",     "\n",     "\v",     "\f",     "\r",     "\u0085", "\u00A0", "\u1680",
     "\u2000", "\u2001", "\u2002", "\u2003", "\u2004", "\u2005", "\u2006", "\u2007", "\u2008",
     "\u2009", "\u200A", "\u2028", "\u2029", "\u202F", "\u205F", "\u3000"});

}  // namespace

std::size_t character_bytes(std::string_view text) {
  if (text.empty()) return 0;
  const unsigned char lead = text[0];
  if (lead < 0x80) return 1;
  const std::size_t bytes = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  if (lead < 0xC2 || lead > 0xF4 || text.size() < bytes) return 0;
  // The second byte's range leaves out overlong forms, surrogates and what lies past U+10FFFF.
  unsigned char low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  unsigned char high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  for (const unsigned char byte : text.substr(1, bytes - 1)) {
    if (byte < low || byte > high) return 0;
    low = 0x80;
    high = 0xBF;
  }
  return bytes;
}

std::string_view without_leading_space(std::string_view text) {
  while (true) {
    const auto* space = std::ranges::find_if(kWhiteSpace, [&](std::string_view one) { return text.starts_with(one); });
    if (space == kWhiteSpace.end()) return text;
    text.remove_prefix(space->size());
  }
}

std::string_view without_trailing_space(std::string_view text) {
  while (true) {
    const auto* space = std::ranges::find_if(kWhiteSpace, [&](std::string_view one) { return text.ends_with(one); });
    if (space == kWhiteSpace.end()) return text;
    text.remove_suffix(space->size());
  }
}

}  // namespace lockstep::text
