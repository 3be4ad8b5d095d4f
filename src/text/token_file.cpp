#include "lockstep/text/token_file.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "lockstep/core/error.h"
#include "lockstep/core/units.h"
#include "lockstep/formats/checksum.h"

namespace lockstep {
namespace {

struct TokenHeader {
  std::int32_t magic = 0;
  std::int32_t version = 0;
  std::int32_t count = 0;
  std::array<std::int32_t, 250> unused{};
  std::int32_t stamp_mark = 0;
  std::int32_t vocabulary = 0;
  std::uint32_t checksum = 0;
};

constexpr std::int32_t kStampMark = 0x6B636F4C;  // "Lock"

constexpr TokenHeader kNarrowHeader{20240520, 1};
constexpr TokenHeader kWideHeader{20240801, 7};
constexpr int64_t kTokenHeaderBytes = sizeof(TokenHeader);

/// Reads as much of the header as the file holds.
TokenHeader read_header(const File& file) {
  TokenHeader header;
  file.read(0, std::as_writable_bytes(std::span(&header, 1)).first(std::min(kTokenHeaderBytes, file.size())));
  return header;
}

/// Any file of even size is valid as headerless uint16 tokens, so check for formats that are often passed by mistake.
void refuse_other_kinds(const File& file) {
  constexpr int64_t kEnoughToTell = 64;
  const std::string name = file.path().string();
  const std::string start = file.read_text(0, std::min(kTokenHeaderBytes, file.size()));
  if (start.starts_with("\x93NUMPY")) refuse("{} is NumPy's format; write the ids as uint16 with tofile()", name);
  if (start.starts_with("\x1F\x8B\x08")) refuse("{} is compressed; unpack it", name);
  if (std::ssize(start) >= kEnoughToTell) {
    const auto is_textual = [](unsigned char byte) { return byte >= ' ' || std::isspace(byte) != 0; };
    if (std::ranges::all_of(start, is_textual)) {
      refuse(R"({} holds text; set data.type to "text", or run `lockstep tokenize` on it)", name);
    }
    bool high_halves_are_tiny = true;
    std::size_t large_low_halves = 0;
    for (std::size_t at = 0; at + 4 <= start.size(); at += 4) {
      std::uint32_t word = 0;
      std::memcpy(&word, &start[at], sizeof(word));
      high_halves_are_tiny &= word >> 16U < 4;
      large_low_halves += (word & 0xFFFFU) >= 4 ? 1 : 0;
    }
    if (high_halves_are_tiny && large_low_halves > start.size() / 32) {
      refuse("{} seems to hold ids of 32 or 64 bits; write them as uint16, or with llm.c's header", name);
    }
  }
  if (file.size() % 2 != 0) refuse("{} has an odd size, so it is cut short or not a token file; copy it again", name);
}

}  // namespace

TokenizerStamp stamp_of(const Tokenizer& tokenizer, int64_t vocabulary) {
  vocabulary = std::min(vocabulary, tokenizer.vocabulary());
  std::string spellings;
  for (Token token = 0; token < vocabulary; ++token) (spellings += tokenizer.spelling(token)) += '\0';
  return {vocabulary, crc32_of(spellings)};
}

bool TokenFile::has_header(const File& file) {
  const std::int32_t magic = read_header(file).magic;
  return magic == kNarrowHeader.magic || magic == kWideHeader.magic;
}

TokenFile::TokenFile(const File& file, int64_t vocabulary)
    : name_(file.path().string()), vocabulary_(vocabulary), bytes_(file) {
  if (!has_header(file)) {
    refuse_other_kinds(file);
    return;
  }
  const TokenHeader header = read_header(file);
  const bool wide = header.magic == kWideHeader.magic;
  header_bytes_ = kTokenHeaderBytes;
  token_bytes_ = wide ? 4 : 2;
  if (header.stamp_mark == kStampMark) stamp_ = {header.vocabulary, header.checksum};
  if (header.count < 0 || file.size() != header_bytes_ + header.count * token_bytes_) {
    refuse("{} is cut short or damaged: its header counts {} tokens, and it has {} bytes; copy it again", name_,
           header.count, format_count(file.size()));
  }
  if (const std::int32_t known = (wide ? kWideHeader : kNarrowHeader).version; header.version != known) {
    refuse("{} has version {} of llm.c's format, and only {} can be read; tokenize the text again", name_,
           header.version, known);
  }
}

void TokenFile::read(int64_t first, std::span<Token> tokens) const {
  const auto read_as = [&]<class Id>(Id) {
    std::vector<Id> ids(tokens.size());
    bytes_.read(header_bytes_ + first * token_bytes_, std::as_writable_bytes(std::span(ids)));
    if (const auto wrong = std::ranges::find_if(ids, [&](Id id) { return id >= vocabulary_; }); wrong != ids.end()) {
      refuse("{}: the token at position {} is {}, outside the vocabulary of {}; name the tokenizer that made the file",
             name_, first + (wrong - ids.begin()), *wrong, vocabulary_);
    }
    std::ranges::copy(ids, tokens.begin());
  };
  token_bytes_ == 2 ? read_as(std::uint16_t{}) : read_as(std::uint32_t{});
}

TokenFileWriter::TokenFileWriter(File file, const TokenizerStamp& stamp)
    : file_(std::move(file)), stamp_(stamp), wide_(stamp.vocabulary > 65536) {
  file_.write(std::string(kTokenHeaderBytes, '\0'));
}

void TokenFileWriter::append(std::span<const Token> tokens) {
  size_ += std::ssize(tokens);
  if (wide_) return file_.write(std::as_bytes(tokens));
  const std::vector<std::uint16_t> narrow(tokens.begin(), tokens.end());
  file_.write(std::as_bytes(std::span(narrow)));
}

File TokenFileWriter::close() {
  TokenHeader header = wide_ ? kWideHeader : kNarrowHeader;
  header.count = static_cast<std::int32_t>(size_);
  header.stamp_mark = kStampMark;
  header.vocabulary = static_cast<std::int32_t>(stamp_.vocabulary);
  header.checksum = stamp_.checksum;
  file_.seek(0);
  file_.write(std::as_bytes(std::span(&header, 1)));
  return std::move(file_);
}

}  // namespace lockstep
