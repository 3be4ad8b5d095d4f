#pragma once

#include <deque>

#include "cli/text_input.h"
#include "lockstep/decode/search.h"

namespace lockstep::cli {

/// Prints continuations in the order of their prompts: each after its prompt as it grows, or whole as a line of JSON.
/// A translation is printed whole, alone, and on one line.
class Transcript {
 public:
  Transcript(std::span<const TextLine> prompts, const Tokenizer& tokenizer, const StopTokens& stops, bool json,
             bool translations)
      : prompts_(prompts), tokenizer_(tokenizer), stops_(stops), json_(json), translations_(translations) {}

  void add(int64_t prompt, std::span<const Token> tokens, bool is_last);

 private:
  struct Continuation {
    std::vector<Token> tokens;
    std::string unprinted;
    bool is_whole = false;
  };

  void print(Continuation& continuation) const;

  std::span<const TextLine> prompts_;
  const Tokenizer& tokenizer_;
  const StopTokens& stops_;
  bool json_;
  bool translations_;
  int64_t printed_ = 0;
  std::deque<Continuation> open_;  // The continuations from index `printed_` on.
};

}  // namespace lockstep::cli
