#pragma once

#include "lockstep/model/family.h"

namespace lockstep {

/// The skeleton of most of today's language models: rotary positions, grouped queries, RMSNorm before each branch, and
/// SwiGLU. A family says how its queries, keys and values are made.
class RotaryDecoder : public TextDecoder {
 public:
  RotaryDecoder(Keys& keys, double usual_rope_base, double usual_norm_epsilon);

  int64_t width() const final { return size_.width; }
  nn::Readout forward(const Scope& scope, const nn::Tokens& tokens) const final;

 protected:
  /// Normalized hidden states [N, T, C] -> what nn::project_qkv() gives.
  virtual Value queries_keys_values(const Scope& scope, Value x) const = 0;

  const nn::TransformerSize& size() const { return size_; }
  const nn::Heads& heads() const { return heads_; }

 private:
  nn::TransformerSize size_;
  nn::Heads heads_;
  nn::Rope rope_;
  std::optional<int64_t> window_;
  double attention_dropout_;
  bool tied_;
};

}  // namespace lockstep
