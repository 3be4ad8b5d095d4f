#pragma once

#include "lockstep/formats/data_file.h"
#include "lockstep/text/tokenizer.h"

/// Files of token ids. llm.c's have a header of 256 int32 (a magic number, a version, the count) and then uint16 or
/// uint32. nanoGPT's are bare uint16.
namespace lockstep {

/// What ties a token file to its tokenizer. It lies in a part of the header that llm.c does not read.
struct TokenizerStamp {
  int64_t vocabulary = 0;
  std::uint32_t checksum = 0;  ///< Of what each of those ids stands for.

  bool operator==(const TokenizerStamp&) const = default;
};

/// For the tokenizer's first `vocabulary` ids, so that one which has gained tokens still suits the file.
TokenizerStamp stamp_of(const Tokenizer& tokenizer, int64_t vocabulary);

class TokenFile {
 public:
  /// Refuses, by name, a file that its header does not describe, and one that is plainly of another kind.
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

/// Writes llm.c's form, in uint16 if the vocabulary allows.
class TokenFileWriter {
 public:
  /// What the header can count.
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
