#pragma once

#include "lockstep/text/token_file.h"

namespace lockstep {

/// Checks that a job's token files come from its tokenizer.
class TokenOrigins {
 public:
  /// `tokenizer` may be null, and `pretrained_vocabulary` empty.
  TokenOrigins(const Tokenizer* tokenizer, std::optional<int64_t> pretrained_vocabulary)
      : tokenizer_(tokenizer), pretrained_vocabulary_(pretrained_vocabulary) {}

  /// Refuses a file stamped with a different tokenizer from the job's or, if the job has none, from an earlier file's.
  /// Warns of unstamped files whose ids clearly do not match the tokenizer.
  void check(const std::vector<TokenFile>& files);

 private:
  void check_stamp(const TokenFile& file);
  /// Returns evidence, if there is any, that the ids come from another tokenizer.
  std::optional<std::string> judge(std::span<const Token> ids) const;

  const Tokenizer* tokenizer_;
  std::optional<int64_t> pretrained_vocabulary_;
  std::optional<TokenizerStamp> accepted_;
  std::string accepted_file_;
};

}  // namespace lockstep
