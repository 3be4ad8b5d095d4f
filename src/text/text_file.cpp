#include "lockstep/text/text_file.h"

#include <nlohmann/json.hpp>
#include <unicode/ucnv.h>

#include <algorithm>
#include <array>
#include <bit>

#include "lockstep/core/error.h"
#include "lockstep/core/units.h"
#include "lockstep/formats/file.h"

namespace lockstep {

TextFile::TextFile(std::unique_ptr<UnpackingReader> reader) : reader_(std::move(reader)) {
  constexpr std::size_t kEnoughToTell = 4096;
  const std::string& name = reader_->name();
  const std::string_view start = reader_->peek(kEnoughToTell);
  refuse_lfs_pointer(name, start);
  if (start.starts_with("PK\x03\x04") || start.starts_with("7z\xBC\xAF"))
    refuse("{} is an archive of files; unpack it", name);
  UErrorCode status = U_ZERO_ERROR;
  const char* marked =
      ucnv_detectUnicodeSignature(start.data(), static_cast<std::int32_t>(start.size()), nullptr, &status);
  if (marked == nullptr && start.find('\0') != std::string_view::npos) {
    refuse(
        "{} has zero bytes, so it is not text in UTF-8; leave it out, or convert it, as with `iconv -f UTF-16LE -t "
        "UTF-8`",
        name);
  }
  decoder_ = open_converter(marked != nullptr ? marked : "UTF-8");
  read_more();
  if (buffer_.starts_with("\uFEFF")) start_ = 3;
}

TextFile::Converter TextFile::open_converter(const char* encoding) {
  UErrorCode status = U_ZERO_ERROR;
  Converter converter(ucnv_open(encoding, &status), ucnv_close);
  ucnv_setToUCallBack(converter.get(), UCNV_TO_U_CALLBACK_STOP, nullptr, nullptr, nullptr, &status);
  if (U_FAILURE(status) != 0) fail("ICU cannot convert {}: {}", encoding, u_errorName(status));
  return converter;
}

void TextFile::read_more() {
  constexpr std::size_t kChunkBytes = 256 * 1024;
  buffer_.erase(0, std::exchange(start_, 0));
  if (std::ssize(buffer_) > kLongestPiece) {
    refuse("{} goes on for more than {} with no place to cut it; add line breaks", reader_->name(),
           format_bytes(kLongestPiece));
  }
  // Doubling keeps the time linear where `measure` finds nothing.
  const std::size_t old_size = buffer_.size();
  std::string chunk(kChunkBytes, '\0');
  for (std::size_t read = 0; read < std::max(kChunkBytes, old_size) && !ended_; read += kChunkBytes) {
    const std::size_t bytes = reader_->read(std::as_writable_bytes(std::span(chunk)));
    ended_ = bytes < kChunkBytes;
    append_decoded(std::string_view(chunk).substr(0, bytes));
  }

  const std::size_t size = buffer_.size();
  std::size_t kept = std::min(size, buffer_.find('\r', old_size > 0 ? old_size - 1 : 0));
  for (std::size_t at = kept; at < size; ++at) {
    if (buffer_[at] != '\r' || buffer_[at + 1] != '\n') buffer_[kept++] = buffer_[at];
  }
  buffer_.resize(kept);
}

// ICU's decoder keeps an incomplete character for the next call. The output has room for all of the text, so nothing is
// left in the pivot buffer.
void TextFile::append_decoded(std::string_view bytes) {
  std::string text(4 * bytes.size() + 16, '\0');
  const char* source = bytes.data();
  char* target = text.data();
  std::array<UChar, 1024> pivot{};
  UChar* pivot_source = pivot.data();
  UChar* pivot_target = pivot.data();
  UErrorCode status = U_ZERO_ERROR;
  ucnv_convertEx(encoder_.get(), decoder_.get(), &target, text.data() + text.size(), &source, source + bytes.size(),
                 pivot.data(), &pivot_source, &pivot_target, pivot.data() + pivot.size(), /*reset=*/0,
                 static_cast<UBool>(ended_), &status);
  decoded_bytes_ += source - bytes.data();
  if (U_FAILURE(status) != 0) {
    status = U_ZERO_ERROR;
    refuse(
        "{0} is not {1} near byte {2}; save it as UTF-8, or convert it with `iconv -f ENCODING -t UTF-8`, or drop a "
        "few stray bytes with `iconv -c -f {1} -t UTF-8`",
        reader_->name(), ucnv_getName(decoder_.get(), &status), decoded_bytes_);
  }
  buffer_.append(text.data(), target);
}

std::optional<std::string> TextFile::next(const Measure& measure) {
  for (;; read_more()) {
    std::string_view rest = std::string_view(buffer_).substr(start_);
    if (!ended_ && rest.ends_with('\r')) rest.remove_suffix(1);  // An LF may follow.
    std::size_t length = measure(rest);
    if (length == 0 && ended_) length = rest.size();
    start_ += length;
    if (length > 0) return std::string(rest.substr(0, length));
    if (ended_) return {};
  }
}

std::optional<std::string> TextFile::next_line() {
  std::optional<std::string> line = next([](std::string_view text) { return text.find('\n') + 1; });
  if (!line) return line;
  if (!std::exchange(has_lines_, true) && !line->ends_with('\n') && line->find('\r') < line->size() - 1) {
    refuse("the lines of {} end in CR alone; convert it with `tr '\\r' '\\n'`", reader_->name());
  }
  if (line->ends_with('\n')) line->pop_back();
  return line;
}

std::size_t whole_characters(std::string_view bytes) {
  for (std::size_t tail = 1; tail <= std::min<std::size_t>(3, bytes.size()); ++tail) {
    const std::size_t length = std::countl_one(static_cast<unsigned char>(bytes[bytes.size() - tail]));
    if (length != 1) return bytes.size() - (length > tail ? tail : 0);
  }
  return bytes.size();
}

std::string valid_utf8(const std::string& bytes) {
  using nlohmann::json;
  return json::parse(json(bytes).dump(-1, ' ', false, json::error_handler_t::replace)).get<std::string>();
}

}  // namespace lockstep
