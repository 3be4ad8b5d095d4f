#pragma once

#include "lockstep/config/config.h"
#include "lockstep/models/readout.h"
#include "lockstep/nn/attention.h"

/// The encoder-decoder Transformer (Vaswani et al. 2017), with a norm before each branch, learned positions, and one
/// table for both languages and the head. Tokens are i32[N, T], and negative where they are padding.
namespace lockstep::models {

/// `target` is what the decoder reads: the start token, and then the translation.
Readout seq2seq(const Scope& scope, Value source, Value target, const LanguageModelConfig& config);

/// Encodes the source, and keeps what each layer of the decoder will attend to.
void remember_source(const Scope& scope, Value source, const LanguageModelConfig& config, const nn::Decoding& places);

/// Continues the targets in the cache. See nn::recall() for `source`.
Readout continue_target(const Scope& scope, Value tokens, const LanguageModelConfig& config, const nn::Decoding& target,
                        const nn::Decoding& source);

}  // namespace lockstep::models
