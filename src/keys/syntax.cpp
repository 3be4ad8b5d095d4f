#include "keys/syntax.h"

#include <fmt/format.h>

#include <algorithm>

namespace lockstep {
namespace {

std::size_t start_of_line(std::string_view text, std::size_t offset) { return text.substr(0, offset).rfind('\n') + 1; }

}  // namespace

std::string place_in(std::string_view text, std::size_t offset) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  const std::string_view before = text.substr(0, offset);
  std::string_view line = before.substr(start_of_line(text, offset));
  if (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
  const auto begins_character = [](char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) != 0x80U; };
  return fmt::format("line {}, column {}", 1 + std::ranges::count(before, '\n'),
                     1 + std::ranges::count_if(line, begins_character));
}

std::string explain_syntax_error(std::string_view text, std::size_t offset, std::string_view complaint) {
  offset = std::min(offset, text.size());
  for (const std::string_view sign : {"unexpected '}'; expected string literal", "unexpected ']'; expected '['"}) {
    if (complaint.find(sign) == std::string_view::npos) continue;
    return fmt::format("{}: there is a trailing comma before this {}; remove it", place_in(text, offset), text[offset]);
  }
  // After a curly closing quote, the parser reads on to the next straight one.
  for (std::size_t at = start_of_line(text, offset); at <= offset; ++at) {
    for (const std::string_view curly : {"“", "”", "„", "‘", "’"}) {
      if (!text.substr(at).starts_with(curly)) continue;
      return fmt::format("{}: {} is a curly quote; type a straight \" in its place", place_in(text, at), curly);
    }
  }
  return fmt::format("{}: {:.200}. A config is JSON in UTF-8, with straight double quotes and // before a comment",
                     place_in(text, offset), complaint.substr(complaint.find(": ") + 2));
}

}  // namespace lockstep
