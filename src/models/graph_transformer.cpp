#include "lockstep/models/graph_transformer.h"

#include <cmath>

#include "lockstep/nn/attention.h"
#include "lockstep/nn/layers.h"
#include "lockstep/nn/parameter.h"
#include "lockstep/nn/residual.h"
#include "lockstep/ops/choosing.h"
#include "lockstep/ops/elementwise.h"
#include "lockstep/ops/embedding.h"
#include "lockstep/ops/pointer.h"

namespace lockstep::models {
namespace {

Value dense(const Scope& scope, Value x, int64_t outputs) {
  return nn::linear(scope, x, {outputs, Init::uniform(1 / std::sqrt(x.shape().back()))});
}

Value normed(const Scope& scope, Value x) { return nn::layer_norm(scope, x, 1e-5); }

Value attend_along_edges(const Scope& scope, Value edges, int64_t heads, Value x) {
  const int64_t width = x.shape().back();
  x = normed(scope / "norm", x);
  const Value queries = dense(scope / "query", x, width);
  const Value keys = dense(scope / "key", x, width);
  const Value values = dense(scope / "value", x, width);
  return dense(scope / "output", nn::attend(scope, queries, keys, values, {.heads = heads, .edges = edges}), width);
}

Value feed_forward(const Scope& scope, int64_t hidden, Value x) {
  const Value expanded = dense(scope / "expand", normed(scope / "norm", x), hidden);
  return dense(scope / "output", (scope / "activation").emit(ops::Gelu{}, expanded), x.shape().back());
}

}  // namespace

Hints graph_transformer_step(const Scope& scope, const Graphs& graphs, const Hints& hints,
                             const GraphTransformerConfig& config) {
  const Scope embedding = scope / "embedding";
  const Value features = dense(embedding / "features", graphs.features, config.width);
  const Value table = nn::parameter(embedding / "reached", {Role::kEmbedding, {2, config.width}, Init::uniform(1)});
  const Value x = embedding.emit(ops::Embedding{}, embedding.emit(ops::ArgMax{}, hints.reached), table, features);

  const Scope block = scope / "block";
  nn::ResidualStream stream(block, x, {});
  stream.add(block / "attention", std::bind_front(attend_along_edges, block / "attention", graphs.edges, config.heads));
  stream.add(block / "feed_forward", std::bind_front(feed_forward, block / "feed_forward", config.feed_forward));
  const Value y = normed(scope / "final_norm", stream.sum(block));

  const Scope head = scope / "head";
  const Value queries = dense(head / "query", y, config.width / config.heads);
  // A node's worth as a parent follows from its own inputs. What it has heard from its neighbours would only blur it.
  const Value keys = dense(head / "key", x, config.width / config.heads);
  const Value loyalty = dense(head / "loyalty", y, 1);
  const Value parents =
      head.emit(ops::Point{}, queries, keys, loyalty, head.emit(ops::ArgMax{}, hints.parents), graphs.edges);
  return {dense(head / "reached", y, 2), parents};
}

}  // namespace lockstep::models
