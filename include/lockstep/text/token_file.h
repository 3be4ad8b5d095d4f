#pragma once

#include "lockstep/formats/data_file.h"
#include "lockstep/text/tokenizer.h"

/// Files of token ids. llm.c's have a header of 256 int32 (a magic number, a version, the count) and then uint16 or
/// uint32. nanoGPT's are bare uint16.
namespace lockstep {

class TokenFile {
 public:
  /// Refuses, by name, a file that its header does not describe, and one that is plainly of another kind.
  TokenFile(const File& file, int64_t vocabulary);

  static bool has_header(const File& file);

  int64_t size() const { return (bytes_.size() - header_bytes_) / token_bytes_; }
  /// Refuses an id outside the vocabulary, with the file and the position. Any thread may call it.
  void read(int64_t first, std::span<Token> tokens) const;

 private:
  std::string name_;
  int64_t vocabulary_;
  DataFile bytes_;
  int64_t header_bytes_ = 0;
  int64_t token_bytes_ = 2;
};

/// Writes llm.c's form, in uint16 if the vocabulary allows.
class TokenFileWriter {
 public:
  /// What the header can count.
  static constexpr int64_t kMaxTokens = 2'147'483'647;

  TokenFileWriter(File file, int64_t vocabulary);

  int64_t size() const { return size_; }
  void append(std::span<const Token> tokens);
  /// Completes the header, and hands the file back.
  File close();

 private:
  File file_;
  bool wide_;
  int64_t size_ = 0;
};

}  // namespace lockstep
