#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "lockstep/formats/unpacking_reader.h"

struct UConverter;

namespace lockstep {

/// A file or pipe of text, compressed or not, piece by piece in UTF-8. What depends on the editor that saved it is
/// dropped: a byte-order mark with the encoding that it names, and the CR of a CRLF.
class TextFile {
 public:
  static constexpr int64_t kLongestPiece = 256 * kMebibyte;

  /// Refuses, by name, what is not text in UTF-8 or in the encoding of its mark.
  explicit TextFile(std::unique_ptr<UnpackingReader> reader);
  explicit TextFile(const std::filesystem::path& path) : TextFile(std::make_unique<UnpackingReader>(path)) {}

  /// Gives the length of a piece at the start of some text, or 0 if it needs to see more.
  using Measure = std::function<std::size_t(std::string_view)>;
  /// Empty at the end.
  std::optional<std::string> next(const Measure& measure);
  /// Without its line break.
  std::optional<std::string> next_line();

  /// What has been read and not yet given out. At first that is 256 KiB, or the whole of a shorter file.
  std::string_view peek() const { return std::string_view(buffer_).substr(start_); }

  /// Whether peek(), and what a Measure sees, reach to the end of the file.
  bool has_ended() const { return ended_; }
  const std::string& name() const { return reader_->name(); }

  /// Of the file as it is stored.
  int64_t bytes_read() const { return reader_->position(); }

 private:
  using Converter = std::unique_ptr<UConverter, void (*)(UConverter*)>;

  static Converter open_converter(const char* encoding);
  void read_more();
  void append_decoded(std::string_view bytes);

  std::unique_ptr<UnpackingReader> reader_;
  Converter decoder_{nullptr, nullptr};
  Converter encoder_ = open_converter("UTF-8");
  int64_t decoded_bytes_ = 0;  // Of the file, unpacked.
  std::string buffer_;
  std::size_t start_ = 0;  // Of what is still to be given out.
  bool has_lines_ = false;
  bool ended_ = false;
};

/// How many of the bytes are not the start of a character whose end is still to come.
std::size_t whole_characters(std::string_view bytes);

/// With U+FFFD for what is not UTF-8.
std::string valid_utf8(const std::string& bytes);

}  // namespace lockstep
