#include "lockstep/formats/base64.h"

#include <cstdint>

namespace lockstep {
namespace {

constexpr std::string_view kBase64Digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

}  // namespace

std::string to_base64(std::string_view bytes) {
  const auto byte = [&](std::size_t at) { return at < bytes.size() ? static_cast<std::uint8_t>(bytes[at]) : 0U; };
  std::string text;
  for (std::size_t bit = 0; bit < 8 * bytes.size(); bit += 6)
    text += kBase64Digits[((byte(bit / 8) << 8U | byte(bit / 8 + 1)) >> (10 - bit % 8)) % 64];
  return text.append((4 - text.size() % 4) % 4, '=');
}

std::optional<std::string> from_base64(std::string_view text) {
  std::string bytes;
  std::size_t pending = 0;
  unsigned bits = 0;
  for (const char digit : text.substr(0, text.find_last_not_of('=') + 1)) {
    const std::size_t value = kBase64Digits.find(digit);
    if (value == std::string_view::npos) return {};
    pending = pending << 6U | value;
    bits += 6;
    if (bits < 8) continue;
    bits -= 8;
    bytes += static_cast<char>(pending >> bits);
  }
  return bytes;
}

}  // namespace lockstep
