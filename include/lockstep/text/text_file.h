#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "lockstep/formats/unpacking_reader.h"

struct UConverter;

namespace lockstep {

/// Reads a text file or pipe, compressed or not, piece by piece as UTF-8. A byte-order mark selects the encoding and is
/// dropped, and CRLF becomes LF.
class TextFile {
 public:
  static constexpr int64_t kLongestPiece = 256 * kMebibyte;

  /// Refuses, naming it, a file that is not text in UTF-8 or in the encoding of its byte-order mark.
  explicit TextFile(std::unique_ptr<UnpackingReader> reader);
  explicit TextFile(const std::filesystem::path& path) : TextFile(std::make_unique<UnpackingReader>(path)) {}

  /// Returns the length of the first piece of the given text, or 0 if it needs more text to decide.
  using Measure = std::function<std::size_t(std::string_view)>;
  /// The next piece, as delimited by `measure`. Empty at the end.
  std::optional<std::string> next(const Measure& measure);
  /// The next line, without its line break. Empty at the end.
  std::optional<std::string> next_line();

  /// The buffered text that next() has not returned yet. At first that is 256 KiB, or the whole of a shorter file.
  std::string_view peek() const { return std::string_view(buffer_).substr(start_); }

  /// Whether peek(), and what a Measure sees, reach to the end of the file.
  bool has_ended() const { return ended_; }
  const std::string& name() const { return reader_->name(); }

  /// The offset in the stored, compressed file.
  int64_t bytes_read() const { return reader_->position(); }

 private:
  using Converter = std::unique_ptr<UConverter, void (*)(UConverter*)>;

  static Converter open_converter(const char* encoding);
  void read_more();
  void append_decoded(std::string_view bytes);

  std::unique_ptr<UnpackingReader> reader_;
  Converter decoder_{nullptr, nullptr};
  Converter encoder_ = open_converter("UTF-8");
  int64_t decoded_bytes_ = 0;  // Bytes of the decompressed file that have been converted.
  std::string buffer_;
  std::size_t start_ = 0;  // The offset in buffer_ of the text that next() has not returned yet.
  bool has_lines_ = false;
  bool ended_ = false;
};

/// The length of `bytes` without any incomplete UTF-8 character at its end.
std::size_t whole_characters(std::string_view bytes);

/// Replaces invalid UTF-8 with U+FFFD.
std::string valid_utf8(const std::string& bytes);

}  // namespace lockstep
