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
  /// Passed in place of a token, for a sequence that takes no part in a step.
  static constexpr Token kIdle = -1;

  virtual ~Continuer() = default;

  virtual int64_t sequences() const = 0;
  /// Replaces a sequence with these tokens.
  virtual void begin(int64_t sequence, std::span<const Token> tokens) = 0;
  /// Replaces each sequence with a copy of its parent. All must be equally long, except those that are their own
  /// parents.
  virtual void fork(std::span<const int64_t> parents) = 0;
  /// Appends a token to each sequence.
  virtual void step(std::span<const Token> tokens) = 0;
  /// The logits of the sequence's next token, after the last step().
  virtual std::span<const float> logits(int64_t sequence) const = 0;
};

struct Prompt {
  std::vector<Token> tokens;  ///< At least one.
  int64_t max_new_tokens = 0;
  RandomStream random;
};

/// Receives a prompt's new tokens as they become final. An end-of-text token, if there is one, comes last.
using EmitTokens = std::function<void(int64_t prompt, std::span<const Token> tokens, bool is_last)>;

/// The sampling options, which are applied in this order, as in transformers.
struct Sampling {
  double temperature = 0;  ///< 0 takes the likeliest token.
  int64_t top_k = 0;       ///< 0: all.
  double top_p = 1;        ///< Keeps the fewest tokens that have this much probability.
};

/// `uniform` lies between 0 and 1.
Token sample_token(std::span<const float> logits, const Sampling& sampling, double uniform);

/// The tokens that end a text. The stop token is included as the text's last token.
using StopTokens = std::set<Token>;

/// A set of just the tokenizer's end-of-text token, or an empty set if it has none.
inline StopTokens stop_tokens_of(const Tokenizer& tokenizer) {
  const std::optional<Token> end = tokenizer.end_of_text();
  return end ? StopTokens{*end} : StopTokens{};
}

/// Continues the prompts by sampling. There must be no more prompts than the model has sequences.
void sample_continuations(Continuer& model, std::span<const Prompt> prompts, const StopTokens& stops,
                          const Sampling& sampling, const EmitTokens& emit);

struct BeamSearch {
  int64_t beams = 1;
  double length_penalty = 1;  ///< A finished beam scores its log-probability over its length to this power.
};

/// Continues the prompts by beam search, with `beams` of the model's sequences for each. The search stops as
/// transformers' does without early_stopping.
void search_continuations(Continuer& model, std::span<const Prompt> prompts, const StopTokens& stops,
                          const BeamSearch& search, const EmitTokens& emit);

}  // namespace lockstep
