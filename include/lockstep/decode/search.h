#pragma once

#include <functional>
#include <set>

#include "lockstep/core/random.h"
#include "lockstep/text/tokenizer.h"

/// Choosing a continuation, token by token.
namespace lockstep {

/// A model that keeps several sequences, and scores what may come next in each.
class Continuer {
 public:
  /// In place of a token, for a sequence that takes no part in a step.
  static constexpr Token kIdle = -1;

  virtual ~Continuer() = default;

  virtual int64_t sequences() const = 0;
  /// Replaces a sequence with these tokens.
  virtual void begin(int64_t sequence, std::span<const Token> tokens) = 0;
  /// Replaces each sequence with a copy of its parent. All must have one length, or be their own parents.
  virtual void fork(std::span<const int64_t> parents) = 0;
  /// Appends a token to each sequence.
  virtual void step(std::span<const Token> tokens) = 0;
  /// Of the token after the last step's.
  virtual std::span<const float> logits(int64_t sequence) const = 0;
};

struct Prompt {
  std::vector<Token> tokens;  ///< At least one.
  int64_t max_new_tokens = 0;
  RandomStream random;
};

/// Gets a prompt's new tokens as they are settled. An end-of-text token, if one comes, is the last.
using EmitTokens = std::function<void(int64_t prompt, std::span<const Token> tokens, bool is_last)>;

/// In this order, as in transformers.
struct Sampling {
  double temperature = 0;  ///< 0 takes the likeliest token.
  int64_t top_k = 0;       ///< 0: all.
  double top_p = 1;        ///< Keeps the fewest tokens that have this much probability.
};

/// `uniform` lies between 0 and 1.
Token sample_token(std::span<const float> logits, const Sampling& sampling, double uniform);

/// Any of them ends a text, and is its last token.
using StopTokens = std::set<Token>;

/// The end of text alone, if the tokenizer has one.
inline StopTokens stop_tokens_of(const Tokenizer& tokenizer) {
  const std::optional<Token> end = tokenizer.end_of_text();
  return end ? StopTokens{*end} : StopTokens{};
}

/// With no more prompts than the model has sequences.
void sample_continuations(Continuer& model, std::span<const Prompt> prompts, const StopTokens& stops,
                          const Sampling& sampling, const EmitTokens& emit);

struct BeamSearch {
  int64_t beams = 1;
  double length_penalty = 1;  ///< A finished beam scores its log-probability over its length to this power.
};

/// Each prompt takes `beams` of the model's sequences. It ends as transformers' does without early_stopping.
void search_continuations(Continuer& model, std::span<const Prompt> prompts, const StopTokens& stops,
                          const BeamSearch& search, const EmitTokens& emit);

}  // namespace lockstep
