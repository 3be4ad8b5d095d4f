#pragma once

#include "lockstep/models/language_model.h"

namespace lockstep::models {

/// As transformers defines it. See language_model().
Readout reformer(const Scope& scope, Value tokens, const LanguageModelConfig& config,
                 const std::optional<nn::Decoding>& decoding);

}  // namespace lockstep::models
