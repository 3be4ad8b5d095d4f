#pragma once

#include "lockstep/text/token_file.h"

namespace lockstep {

/// Checks that a job's token files come from its tokenizer.
class TokenOrigins {
 public:
  /// `tokenizer` may be null, and `pretrained_vocabulary` empty.
  TokenOrigins(const Tokenizer* tokenizer, std::optional<int64_t> pretrained_vocabulary)
      : tokenizer_(tokenizer), pretrained_vocabulary_(pretrained_vocabulary) {}

  /// Refuses a file that is stamped with another tokenizer than the job's or, if it has none, than an earlier file's.
  /// Warns of files with no stamp whose ids plainly do not suit.
  void check(const std::vector<TokenFile>& files);

 private:
  void check_stamp(const TokenFile& file);
  /// What speaks against them, if anything.
  std::optional<std::string> judge(std::span<const Token> ids) const;

  const Tokenizer* tokenizer_;
  std::optional<int64_t> pretrained_vocabulary_;
  std::optional<TokenizerStamp> accepted_;
  std::string accepted_file_;
};

}  // namespace lockstep
