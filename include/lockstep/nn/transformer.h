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
  double dropout = 0;  ///< The dropout rate of the embeddings, and of each branch.
  double norm_epsilon = 0;
};

/// A function such as layer_norm() or rms_norm(), with its epsilon.
struct Norm {
  Value operator()(const Scope& scope, Value x) const { return function(scope, x, epsilon); }

  Value (*function)(const Scope& scope, Value x, double epsilon);
  double epsilon;
};

/// One residual branch of a block.
struct Sublayer {
  const char* name;
  ResidualStream::Branch branch;
  int64_t chunk = 0;  ///< See ResidualStream::add().
};

inline Scope block_of(const Scope& scope, int64_t layer) { return scope / ("block" + std::to_string(layer)); }

/// A pre-norm block: x += branch(norm(x)) for each sublayer in turn.
void add_block(const Scope& block, ResidualStream& stream, const Norm& norm, std::initializer_list<Sublayer> sublayers);

enum class Bias : std::uint8_t { kWithout, kWith };

/// One linear layer for Qkv::packed(): x -> [N, T, (query heads + 2 key heads) x width].
Value project_qkv(const Scope& scope, Value x, const Heads& heads, Bias bias);

/// Applies a norm to each head of the queries and of the keys in project_qkv()'s output. All heads share its gain.
Value normalize_queries_and_keys(const Scope& scope, Value qkv, const Heads& heads, const Norm& norm);

/// A linear layer without a bias, for the queries, the keys or the values alone: x -> [N, T, heads x width].
Value project_heads(const Scope& scope, Value x, int64_t heads, int64_t width);

/// project_heads() for each input of a self-attention with these options.
Qkv project_apart(const Scope& scope, Value x, const Attention& options);

/// The linear layer with which a branch ends, in a model whose blocks have `branches` each. Its weights start small, so
/// that the stream's variance does not grow with depth.
Linear branch_output(const TransformerSize& size, Bias bias, int64_t branches = 2);

/// attend(), and then the `output` layer.
Value attention_branch(const Scope& scope, const Qkv& qkv, const Attention& options, const Linear& output);

struct FeedForward {
  /// SwiGLU and GeGLU (Shazeer 2020) have a gate for each hidden unit.
  enum class Activation : std::uint8_t { kTanhGelu, kExactGelu, kSwiGlu, kGeGlu, kSquaredRelu };

  /// Two linear layers with the activation between them.
  Value operator()(const Scope& scope, Value x) const;

  int64_t hidden = 0;
  Activation activation = Activation::kTanhGelu;
  Init init = Init::normal(kDeviation);  ///< For the first layer, which has a bias if the second has.
  Linear output;
};

}  // namespace lockstep::nn
