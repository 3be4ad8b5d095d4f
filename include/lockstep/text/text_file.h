#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "lockstep/formats/unpacking_reader.h"

namespace lockstep {

/// A file or pipe of text, compressed or not, piece by piece. What depends on the editor that saved it is dropped: a
/// byte-order mark, and the CR of a CRLF.
class TextFile {
 public:
  static constexpr int64_t kLongestPiece = 256 * kMebibyte;

  /// Refuses, by name, other encodings and what is not text. Stray bytes within UTF-8 get a warning.
  explicit TextFile(const std::filesystem::path& path);

  /// Gives the length of a piece at the start of some text, or 0 if it needs to see more.
  using Measure = std::function<std::size_t(std::string_view)>;
  /// Empty at the end.
  std::optional<std::string> next(const Measure& measure);
  /// Without its line break.
  std::optional<std::string> next_line();

  /// What has been read and not yet given out. At first that is 256 KiB, or the whole of a shorter file.
  std::string_view peek() const { return std::string_view(buffer_).substr(start_); }

  /// Of the file as it is stored.
  int64_t bytes_read() const { return reader_.position(); }

 private:
  void read_more();
  void check_encoding(std::string_view more);

  std::string name_;
  UnpackingReader reader_;
  std::string buffer_;
  std::size_t start_ = 0;  // Of what is still to be given out.
  std::string unchecked_;  // The start of a character.
  int64_t checked_bytes_ = 0;
  bool has_stray_bytes_ = false;
  bool began_ = false;
  bool has_lines_ = false;
  bool ended_ = false;
};

/// How many of the bytes are not the start of a character whose end is still to come.
std::size_t whole_characters(std::string_view bytes);

/// With U+FFFD for what is not UTF-8.
std::string valid_utf8(const std::string& bytes);

}  // namespace lockstep
