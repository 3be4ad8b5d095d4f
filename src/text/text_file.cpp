#include "lockstep/text/text_file.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <bit>

#include "lockstep/core/error.h"
#include "lockstep/core/log.h"
#include "lockstep/core/units.h"
#include "lockstep/formats/file.h"
#include "text/utf8.h"

namespace lockstep {
namespace {

using namespace std::string_view_literals;

void refuse_unless_text(std::string_view start, const std::string& name) {
  refuse_lfs_pointer(name, start);
  for (const std::string_view archive : {"PK\x03\x04"sv, "7z\xBC\xAF"sv}) {
    if (start.starts_with(archive)) refuse("{} is an archive of files; unpack it", name);
  }
  const auto convert = [&](const char* encoding) {
    refuse("{0} is {1}; save it as UTF-8, or convert it with `iconv -f {1} -t UTF-8`", name, encoding);
  };
  if (start.starts_with("\xFF\xFE\0\0"sv) || start.starts_with("\0\0\xFE\xFF"sv)) convert("UTF-32");
  if (start.starts_with("\xFF\xFE") || start.starts_with("\xFE\xFF")) convert("UTF-16");
  std::array<std::size_t, 2> zeros{};
  for (std::size_t at = 0; at < start.size(); ++at) zeros[at % 2] += start[at] == '\0' ? 1 : 0;
  // Without a mark, it shows in the high bytes of spaces, digits and Latin letters.
  if (std::min(zeros[0], zeros[1]) == 0 && zeros[0] + zeros[1] > start.size() / 32) {
    convert(zeros[1] > 0 ? "UTF-16LE" : "UTF-16BE");
  }
  if (zeros[0] + zeros[1] > 0)
    refuse("{} has zero bytes, so it is not text in UTF-8; convert it, or leave it out", name);
}

}  // namespace

TextFile::TextFile(const std::filesystem::path& path) : name_(path.string()), reader_(path) { read_more(); }

void TextFile::read_more() {
  constexpr std::size_t kChunkBytes = 256 * 1024;
  constexpr std::size_t kEnoughToTell = 4096;
  buffer_.erase(0, std::exchange(start_, 0));
  if (std::ssize(buffer_) > kLongestPiece) {
    refuse("{} goes on for more than {} with no place to cut it; add line breaks", name_, format_bytes(kLongestPiece));
  }
  // Doubling keeps the time linear where `measure` finds nothing.
  const std::size_t old_size = buffer_.size();
  buffer_.resize(old_size + std::max(kChunkBytes, old_size));
  const std::size_t size = old_size + reader_.read(std::as_writable_bytes(std::span(buffer_).subspan(old_size)));
  ended_ = size < buffer_.size();
  buffer_.resize(size);
  if (!std::exchange(began_, true)) {
    refuse_unless_text(std::string_view(buffer_).substr(0, kEnoughToTell), name_);
    if (buffer_.starts_with("\xEF\xBB\xBF")) start_ = 3;
  }

  check_encoding(std::string_view(buffer_).substr(old_size));

  std::size_t kept = std::min(size, buffer_.find('\r', old_size > 0 ? old_size - 1 : 0));
  for (std::size_t at = kept; at < size; ++at) {
    if (buffer_[at] != '\r' || buffer_[at + 1] != '\n') buffer_[kept++] = buffer_[at];
  }
  buffer_.resize(kept);
}

void TextFile::check_encoding(std::string_view more) {
  if (has_stray_bytes_) return;
  unchecked_ += more;
  const std::string_view whole(unchecked_.data(), ended_ ? unchecked_.size() : whole_characters(unchecked_));
  int64_t first_stray = -1;
  int64_t strays = 0;
  text::for_each_utf8_run(whole, [&](std::string_view run, bool valid) {
    if (!valid && first_stray < 0) first_stray = checked_bytes_ + (run.data() - whole.data());
    strays += valid ? 0 : std::ssize(run);
  });
  if (strays > 0) {
    const int64_t beyond_ascii =
        std::ranges::count_if(whole, [](char byte) { return static_cast<signed char>(byte) < 0; });
    if (checked_bytes_ == 0 && 2 * strays > beyond_ascii) {
      refuse("{} is not UTF-8 from byte {} on; save it as UTF-8, or convert it with `iconv -f ENCODING -t UTF-8`",
             name_, first_stray);
    }
    log::warn("{} has bytes that are not UTF-8, the first at byte {}; they are read as they are", name_, first_stray);
    has_stray_bytes_ = true;
  }
  checked_bytes_ += std::ssize(whole);
  unchecked_.erase(0, whole.size());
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
    refuse("the lines of {} end in CR alone; convert it with `tr '\\r' '\\n'`", name_);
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
