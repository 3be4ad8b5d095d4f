#pragma once

#include "lockstep/text/token_file.h"

namespace lockstep {

/// Writes tokens to a series of files of `tokens_per_file` each. `create` opens each file, and `done` receives it.
class TokenShards {
 public:
  TokenShards(const TokenizerStamp& stamp, int64_t tokens_per_file, std::function<File()> create,
              std::function<void(File)> done)
      : stamp_(stamp), tokens_per_file_(tokens_per_file), create_(std::move(create)), done_(std::move(done)) {}

  void append(std::span<const Token> tokens) {
    while (!tokens.empty()) {
      if (!writer_) writer_.emplace(create_(), stamp_);
      const int64_t count = std::min(std::ssize(tokens), tokens_per_file_ - writer_->size());
      writer_->append(tokens.first(count));
      tokens = tokens.subspan(count);
      if (writer_->size() == tokens_per_file_) close();
    }
  }

  /// Ends the file that is being written, if there is one.
  void close() {
    if (writer_) done_(writer_->close());
    writer_.reset();
  }

 private:
  TokenizerStamp stamp_;
  int64_t tokens_per_file_;
  std::function<File()> create_;
  std::function<void(File)> done_;
  std::optional<TokenFileWriter> writer_;
};

}  // namespace lockstep
