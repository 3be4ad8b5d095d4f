#pragma once

#include "lockstep/graph/scope.h"

namespace lockstep {

class Keys;

/// Learning to Prompt (Wang et al. 2022): a pool of learned prompts, each with a key, for a frozen Transformer. Each
/// sample chooses its own prompts, because a vote across the batch would depend on the number of ranks, and would leak
/// the task in evaluation.
class PromptPool {
 public:
  explicit PromptPool(Keys& keys);

  /// query [N, C] -> the prompts whose keys are nearest to it, [N, chosen x length, C]. It adds the loss that draws
  /// those keys to their queries, and the metric `prompt_usage`.
  Value choose(const Scope& scope, Value query) const;

 private:
  int64_t pool_;
  int64_t length_;
  int64_t chosen_;
  double pull_;
};

}  // namespace lockstep
