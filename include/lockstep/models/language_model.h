#pragma once

#include "lockstep/config/config.h"
#include "lockstep/nn/attention.h"

namespace lockstep::models {

/// GPT-2 (Radford et al. 2019) or Llama (Touvron et al. 2023): tokens i32[N, T] -> logits [N, T, V], where V is the
/// vocabulary rounded up to what kernels like. With `decoding`, the tokens continue those in its cache.
Value language_model(const Scope& scope, Value tokens, const LanguageModelConfig& config,
                     const std::optional<nn::Decoding>& decoding = {});

}  // namespace lockstep::models
