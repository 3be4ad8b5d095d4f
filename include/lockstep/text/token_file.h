#pragma once

#include "lockstep/formats/data_file.h"
#include "lockstep/text/tokenizer.h"

/// Files of token ids. llm.c's have a header of 256 int32 (a magic number, a version, the count) and then uint16 or
/// uint32. nanoGPT's are bare uint16.
namespace lockstep {

/// Identifies the tokenizer that wrote a token file. The stamp is stored in a part of the header that llm.c ignores.
struct TokenizerStamp {
  int64_t vocabulary = 0;
  std::uint32_t checksum = 0;  ///< The CRC-32 of the spellings of the first `vocabulary` tokens.

  bool operator==(const TokenizerStamp&) const = default;
};

/// Stamps only the first `vocabulary` ids, so that a tokenizer with added tokens still matches the file.
TokenizerStamp stamp_of(const Tokenizer& tokenizer, int64_t vocabulary);

class TokenFile {
 public:
  /// Refuses, naming it, a file that does not match its header, or that is clearly not a token file.
  TokenFile(const File& file, int64_t vocabulary);

  static bool has_header(const File& file);

  const std::string& name() const { return name_; }
  /// Empty unless Lockstep wrote the file.
  const std::optional<TokenizerStamp>& stamp() const { return stamp_; }
  int64_t size() const { return (bytes_.size() - header_bytes_) / token_bytes_; }
  /// Refuses an id outside the vocabulary, with the file and the position. Any thread may call it.
  void read(int64_t first, std::span<Token> tokens) const;

 private:
  std::string name_;
  int64_t vocabulary_;
  DataFile bytes_;
  std::optional<TokenizerStamp> stamp_;
  int64_t header_bytes_ = 0;
  int64_t token_bytes_ = 2;
};

/// Writes a token file in llm.c's format, with uint16 ids if the vocabulary allows.
class TokenFileWriter {
 public:
  /// The largest count that fits in the header.
  static constexpr int64_t kMaxTokens = 2'147'483'647;

  TokenFileWriter(File file, const TokenizerStamp& stamp);

  int64_t size() const { return size_; }
  void append(std::span<const Token> tokens);
  /// Completes the header, and hands the file back.
  File close();

 private:
  File file_;
  TokenizerStamp stamp_;
  bool wide_;
  int64_t size_ = 0;
};

}  // namespace lockstep
