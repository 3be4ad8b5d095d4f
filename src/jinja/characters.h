#pragma once

#include <string>
#include <string_view>

/// The characters of UTF-8 text, classified as Python does. Invalid bytes count as characters of no class.
namespace lockstep::jinja {

struct Character {
  int code;  ///< Negative for invalid bytes.
  std::string_view bytes;
};

/// These two remove a character from a text that is not empty.
Character take_first(std::string_view& text);
Character take_last(std::string_view& text);

std::string utf8_of(int code);
/// Python's \xNN, \uNNNN or \UNNNNNNNN.
std::string hex_escape(int code);

bool is_space(int code);
bool is_printable(int code);
std::string_view skip_space(std::string_view text);
std::string_view drop_trailing_space(std::string_view text);

}  // namespace lockstep::jinja
