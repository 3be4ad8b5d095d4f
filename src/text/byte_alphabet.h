#pragma once

#include <optional>
#include <string>
#include <string_view>

/// A byte-level vocabulary spells each byte as one visible character, so that any run of bytes is a JSON string.
namespace lockstep::text {

inline constexpr int kByteValues = 256;

const std::string& spelling_of(unsigned char byte);
/// Converts a byte-level spelling back to bytes. Empty if it holds a character outside the byte alphabet.
std::optional<std::string> bytes_spelled_by(std::string_view spelling);

}  // namespace lockstep::text
