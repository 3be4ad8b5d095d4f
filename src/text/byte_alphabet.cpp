#include "text/byte_alphabet.h"

#include <array>
#include <unordered_map>

#include "text/utf8.h"

namespace lockstep::text {

const std::string& spelling_of(unsigned char byte) {
  // Latin-1's visible characters stand for themselves, and the other bytes map to code points from U+0100 on.
  static const auto spellings = [] {
    std::array<std::string, kByteValues> all;
    int next_spare = kByteValues;
    for (int value = 0; value < kByteValues; ++value) {
      const bool visible = (value > ' ' && value <= '~') || (value > 0xA0 && value != 0xAD);
      const int point = visible ? value : next_spare++;
      all[value] = point < 0x80
                       ? std::string{static_cast<char>(point)}
                       : std::string{static_cast<char>(0xC0 + point / 64), static_cast<char>(0x80 + point % 64)};
    }
    return all;
  }();
  return spellings[byte];
}

std::optional<std::string> bytes_spelled_by(std::string_view spelling) {
  static const auto byte_of = [] {
    std::unordered_map<std::string_view, char> all;
    for (int value = 0; value < kByteValues; ++value) all[spelling_of(value)] = static_cast<char>(value);
    return all;
  }();
  std::string bytes;
  while (!spelling.empty()) {
    const auto found = byte_of.find(spelling.substr(0, character_bytes(spelling)));
    if (found == byte_of.end()) return std::nullopt;
    bytes += found->second;
    spelling.remove_prefix(found->first.size());
  }
  return bytes;
}

}  // namespace lockstep::text
