#pragma once

#include "lockstep/config/config.h"
#include "lockstep/graph/scope.h"

namespace lockstep::models {

/// GPT-2 (Radford et al. 2019): tokens i32[N, T] -> logits [N, T, V]. V is the vocabulary rounded up for the matrix
/// products' sake; the columns beyond the vocabulary are padding.
Value gpt(const Scope& scope, Value tokens, const GptConfig& config);

}  // namespace lockstep::models
