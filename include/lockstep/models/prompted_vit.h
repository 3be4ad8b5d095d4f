#pragma once

#include "lockstep/config/config.h"
#include "lockstep/graph/scope.h"

namespace lockstep::models {

struct Prompted {
  Value logits;  ///< [N, classes]
  Value pull;    ///< f32[1]: the term of the loss that draws the chosen keys to their queries.
  Value uses;    ///< f32[pool]: how many samples chose each prompt.
};

/// Learning to Prompt (Wang et al. 2022), on u8 [N, H, W, C]. Each sample chooses its own prompts: a vote of the batch
/// would depend on the ranks, and in evaluation give the task away.
Prompted prompted_vit(const Scope& scope, Value images, const VitConfig& config);

}  // namespace lockstep::models
