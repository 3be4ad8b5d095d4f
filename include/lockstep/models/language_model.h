#pragma once

#include "lockstep/config/config.h"
#include "lockstep/models/readout.h"
#include "lockstep/nn/attention.h"

namespace lockstep::models {

/// GPT-2 (Radford et al. 2019), Llama (Touvron et al. 2023) or the Reformer (Kitaev et al. 2020), on tokens i32[N, T].
/// With `decoding`, the tokens continue those in its cache.
Readout language_model(const Scope& scope, Value tokens, const LanguageModelConfig& config,
                       const std::optional<nn::Decoding>& decoding = {});

}  // namespace lockstep::models
