#pragma once

#include <string>
#include <string_view>

/// How SentencePiece's tokens spell a space, in its own models and in a tokenizer.json.
namespace lockstep::text {

inline constexpr std::string_view kSpaceMark = "\u2581";

inline std::string with_space_marks(std::string_view text) {
  std::string marked;
  for (const char& byte : text) marked += byte == ' ' ? kSpaceMark : std::string_view(&byte, 1);
  return marked;
}

inline std::string without_space_marks(std::string_view piece) {
  std::string text;
  while (!piece.empty()) {
    const bool space = piece.starts_with(kSpaceMark);
    text += space ? ' ' : piece.front();
    piece.remove_prefix(space ? kSpaceMark.size() : 1);
  }
  return text;
}

/// Whether the text's last character exists and is not a space, a space mark or a line break.
inline bool ends_in_word(std::string_view text) {
  return !text.empty() && !text.ends_with(' ') && !text.ends_with('\n') && !text.ends_with(kSpaceMark);
}

/// Whether the piece contains a `separator` directly after a word.
inline bool reaches_into(std::string_view piece, std::string_view separator) {
  for (std::size_t at = piece.find(separator); at != std::string_view::npos; at = piece.find(separator, at + 1)) {
    if (ends_in_word(piece.substr(0, at))) return true;
  }
  return false;
}

}  // namespace lockstep::text
