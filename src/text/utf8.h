#pragma once

#include <cstddef>
#include <string_view>

namespace lockstep::text {

/// The length in bytes of the first character of `text`; 0 if the text is empty or starts with invalid UTF-8.
std::size_t character_bytes(std::string_view text);

/// Calls use(run, valid) for each maximal run of valid UTF-8, and for each maximal run of invalid bytes.
template <class Use>
void for_each_utf8_run(std::string_view text, const Use& use) {
  while (!text.empty()) {
    const bool valid = character_bytes(text) > 0;
    std::size_t end = 0;
    while (end < text.size()) {
      const std::size_t bytes = static_cast<signed char>(text[end]) >= 0 ? 1 : character_bytes(text.substr(end));
      if ((bytes > 0) != valid) break;
      end += valid ? bytes : 1;
    }
    use(text.substr(0, end), valid);
    text.remove_prefix(end);
  }
}

/// These two remove the characters that have Unicode's property White_Space.
std::string_view without_leading_space(std::string_view text);
std::string_view without_trailing_space(std::string_view text);

}  // namespace lockstep::text
