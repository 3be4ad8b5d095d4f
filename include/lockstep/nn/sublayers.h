#pragma once

#include "lockstep/nn/transformer.h"

/// Transformer blocks for long or padded sequences: their attention may be local or hashed, and their stream
/// reversible.
namespace lockstep::nn {

struct SublayerOptions {
  enum class Attention : std::uint8_t { kFull, kLocal, kHashed };

  std::vector<Attention> attention;  ///< Repeated over the layers.
  int64_t head_width = 0;
  int64_t local_chunk = 0;
  int64_t hashed_chunk = 0;
  Hashing hashing;
  int64_t feed_forward_chunk = 0;  ///< 0: none.
  bool reversible = false;
};

class Sublayers {
 public:
  /// `branches` is how many are added to the stream in all.
  Sublayers(const TransformerSize& size, const SublayerOptions& options, int64_t branches)
      : size_(size), options_(options), branches_(branches) {}

  ResidualStream begin(const Scope& scope, Value x) const;

  /// Of the kind that the options give this layer. It fills in the heads and the chunk of `reach`.
  void self_attention(const Scope& block, ResidualStream& stream, int64_t layer, Reach reach) const;

  /// attend(scope, queries) gives the heads' outputs.
  void attention(const Scope& scope, ResidualStream& stream, const ResidualStream::Branch& attend) const;

  void feed_forward(const Scope& block, ResidualStream& stream) const;

  /// To all heads, with no bias.
  Value project(const Scope& scope, Value x) const;
  Value norm(const Scope& scope, Value x) const;

 private:
  Value close(const Scope& scope, Value x, bool bias) const;

  const TransformerSize& size_;
  const SublayerOptions& options_;
  int64_t branches_;
};

}  // namespace lockstep::nn
