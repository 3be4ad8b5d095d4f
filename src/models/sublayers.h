#pragma once

#include "lockstep/config/config.h"
#include "lockstep/nn/attention.h"
#include "lockstep/nn/residual.h"

/// What the Reformer and the encoder-decoder are made of.
namespace lockstep::models {

class Sublayers {
 public:
  /// `branches` is how many are added to the stream in all.
  Sublayers(const LanguageModelConfig& config, int64_t branches) : config_(config), branches_(branches) {}

  nn::ResidualStream begin(const Scope& scope, Value x) const;

  /// Of the kind that the config gives this layer. It fills in the heads and the chunk of `reach`.
  void self_attention(const Scope& block, nn::ResidualStream& stream, int64_t layer, nn::Reach reach) const;

  /// attend(queries) gives the heads' outputs.
  void attention(const Scope& scope, nn::ResidualStream& stream, const nn::ResidualStream::Branch& attend) const;

  void feed_forward(const Scope& block, nn::ResidualStream& stream) const;

  /// To all heads, with no bias.
  Value project(const Scope& scope, Value x) const;
  Value norm(const Scope& scope, Value x) const;

 private:
  Value close(const Scope& scope, Value x, bool bias) const;

  const LanguageModelConfig& config_;
  int64_t branches_;
};

}  // namespace lockstep::models
