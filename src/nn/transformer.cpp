#include "lockstep/nn/transformer.h"

#include <cmath>

#include "lockstep/ops/elementwise.h"
#include "lockstep/ops/views.h"

namespace lockstep::nn {
namespace {

Value activate(const Scope& scope, Value x, FeedForward::Activation activation) {
  using enum FeedForward::Activation;
  if (activation == kSwiGlu || activation == kGeGlu) return scope.emit(ops::SwiGlu{activation == kGeGlu}, x);
  if (activation == kSquaredRelu) return scope.emit(ops::SquaredRelu{}, x);
  return scope.emit(ops::Gelu{activation == kExactGelu}, x);
}

}  // namespace

void add_block(const Scope& block, ResidualStream& stream, const Norm& norm,
               std::initializer_list<Sublayer> sublayers) {
  block.block([&] {
    for (const Sublayer& sublayer : sublayers) {
      const auto branch = [&](const Scope& scope, Value x) { return sublayer.branch(scope, norm(scope / "norm", x)); };
      stream.add(block / sublayer.name, branch, sublayer.chunk);
    }
  });
}

Value project_qkv(const Scope& scope, Value x, const Heads& heads, Bias bias) {
  const int64_t queries = heads.queries * heads.width;
  const int64_t keys = heads.keys * heads.width;
  return linear(scope / "qkv", x,
                {queries + 2 * keys, Init::normal(kDeviation), bias == Bias::kWith, {.parts = {queries, keys, keys}}});
}

Value normalize_queries_and_keys(const Scope& scope, Value qkv, const Heads& heads, const Norm& norm) {
  const int64_t count = heads.queries + 2 * heads.keys;
  const Value by_head = scope.emit(ops::Reshape{{qkv.shape().rows(), count, heads.width}}, qkv);
  const int64_t first_value = heads.queries + heads.keys;
  Value joined = pad(scope, slice(scope, by_head, first_value, heads.keys), first_value, count);
  const auto normalize = [&](const Scope& at, int64_t first, int64_t length) {
    const Value normalized = norm(at, slice(at, by_head, first, length));
    joined = add_at(scope, joined, first, normalized);
  };
  normalize(scope / "query_norm", 0, heads.queries);
  normalize(scope / "key_norm", heads.queries, heads.keys);
  return scope.emit(ops::Reshape{qkv.shape()}, joined);
}

Value project_heads(const Scope& scope, Value x, int64_t heads, int64_t width) {
  // Scores start near 1 in size. Much smaller ones leave the softmax flat, and then it learns slowly.
  return linear(scope, x,
                {.outputs = heads * width, .init = Init::normal(1 / std::sqrt(2 * x.shape().back())), .bias = false});
}

Qkv project_apart(const Scope& scope, Value x, const Attention& options) {
  const Heads& heads = options.heads;
  Qkv qkv;
  qkv.queries = project_heads(scope / "query", x, heads.queries, heads.width);
  qkv.values = project_heads(scope / "value", x, heads.keys, heads.width);
  if (!options.hashing) qkv.keys = project_heads(scope / "key", x, heads.keys, heads.width);
  return qkv;
}

Linear branch_output(const TransformerSize& size, Bias bias, int64_t branches) {
  return {.outputs = size.width,
          .init = Init::normal(kDeviation / std::sqrt(branches * size.layers)),
          .bias = bias == Bias::kWith};
}

Value attention_branch(const Scope& scope, const Qkv& qkv, const Attention& options, const Linear& output) {
  return linear(scope / "output", attend(scope, qkv, options), output);
}

Value FeedForward::operator()(const Scope& scope, Value x) const {
  Linear expand{.outputs = hidden, .init = init, .bias = output.bias};
  if (activation == Activation::kSwiGlu || activation == Activation::kGeGlu) {
    expand.outputs = 2 * hidden;
    expand.traits.parts = {hidden, hidden};
  }
  x = activate(scope / "activation", linear(scope / "expand", x, expand), activation);
  return linear(scope / "output", x, output);
}

}  // namespace lockstep::nn
