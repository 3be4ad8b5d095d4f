#pragma once

#include "lockstep/nn/layers.h"
#include "lockstep/nn/residual.h"
#include "lockstep/nn/tokens.h"

/// The pieces from which a family composes its Transformer blocks. Hidden states are [N, T, C].
namespace lockstep::nn {

struct TransformerSize {
  int64_t layers = 0;
  int64_t heads = 0;
  int64_t width = 0;
  int64_t feed_forward = 0;
  double dropout = 0;  ///< Of the embeddings, and of each branch.
  double norm_epsilon = 0;
};

inline Scope block_of(const Scope& scope, int64_t layer) { return scope / ("block" + std::to_string(layer)); }

/// Adds to x, for each layer, first the one branch and then the other. A branch begins with its own norm.
Value blocks(const Scope& scope, Value x, const TransformerSize& size, const ResidualStream::Branch& attention,
             const ResidualStream::Branch& feed_forward);

enum class Bias : std::uint8_t { kWithout, kWith };

/// -> [N, T, (query heads + 2 key heads) x width]: the queries, keys and values side by side.
Value project_qkv(const Scope& scope, Value x, const Heads& heads, Bias bias);

/// Applies RMSNorm to each head of the queries and of the keys in project_qkv()'s output, with one gain for all heads.
Value normalize_queries_and_keys(const Scope& scope, Value qkv, const Heads& heads, double epsilon);

/// The projection with which a branch ends. It starts small, so that the stream's variance does not grow with depth.
Value project_back(const Scope& scope, Value x, const TransformerSize& size, Bias bias);

enum class Gelu : std::uint8_t { kTanh, kExact };

/// Two linear layers with biases, and a GELU between them.
Value mlp(const Scope& scope, Value x, const TransformerSize& size, Gelu gelu);
/// SwiGLU (Shazeer 2020), without biases.
Value gated_mlp(const Scope& scope, Value x, const TransformerSize& size);

}  // namespace lockstep::nn
