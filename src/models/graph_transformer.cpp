// A Transformer block that attends along a graph's edges, with a head for each hint of a search. It reads only the
// largest column of each hint and keeps no state, so running on after the search is over does no harm.

#include <cmath>

#include "lockstep/model/family.h"
#include "lockstep/ops/choosing.h"
#include "lockstep/ops/pointer.h"

namespace lockstep::models::graph_transformer {
namespace {

/// PyTorch's default for a linear layer's weights.
Init init_for(int64_t inputs) { return Init::uniform(1 / std::sqrt(inputs)); }

Value dense(const Scope& scope, Value x, int64_t outputs, const Traits& traits = {}) {
  return nn::linear(scope, x, {.outputs = outputs, .init = init_for(x.shape().back()), .traits = traits});
}

class GraphTransformer final : public GraphSearcher {
 public:
  explicit GraphTransformer(Keys& keys) : GraphSearcher(keys), size_(read_block_size(keys, {.width = 32})) {}

  Hints step(const Scope& scope, const Graph& graph, const Hints& hints) const override {
    const Scope embedding = scope / "embedding";
    const Value features = dense(embedding / "features", graph.features, size_.width);
    const Value table = nn::parameter(embedding / "reached", {Role::kEmbedding, {2, size_.width}, Init::uniform(1)});
    const Value x = nn::embed(embedding, embedding.emit(ops::ArgMax{}, hints.reached), table, features);

    const Scope block = scope / "block";
    const nn::Norm norm{nn::layer_norm, size_.norm_epsilon};
    const auto attention = std::bind_front(&GraphTransformer::attend_along, this, graph.edges);
    const nn::FeedForward feed_forward{.hidden = size_.feed_forward,
                                       .init = init_for(size_.width),
                                       .output = {size_.width, init_for(size_.feed_forward)}};
    nn::ResidualStream stream(block, x, {});
    nn::add_block(block, stream, norm, {{"attention", attention}, {"feed_forward", feed_forward}});
    const Value y = norm(scope / "final_norm", stream.sum(block));

    const Scope head = scope / "head";
    const Traits of_head{.is_head = true};
    const Value queries = dense(head / "query", y, size_.width / size_.heads, of_head);
    // A node's worth as a parent follows from its own inputs. What it has heard from its neighbours would only blur it.
    const Value keys = dense(head / "key", x, size_.width / size_.heads, of_head);
    const Value loyalty = dense(head / "loyalty", y, 1, of_head);
    const Value parents =
        head.emit(ops::Point{}, queries, keys, loyalty, head.emit(ops::ArgMax{}, hints.parents), graph.edges);
    return {dense(head / "reached", y, 2, of_head), parents};
  }

 private:
  Value attend_along(Value edges, const Scope& scope, Value x) const {
    const Value queries = dense(scope / "query", x, size_.width);
    const Value keys = dense(scope / "key", x, size_.width);
    const Value values = dense(scope / "value", x, size_.width);
    const nn::Heads heads{.queries = size_.heads, .width = size_.width / size_.heads};
    return nn::attention_branch(scope, {queries, keys, values}, {.heads = heads, .edges = edges},
                                {size_.width, init_for(size_.width)});
  }

  nn::TransformerSize size_;
};

}  // namespace

Family family() { return Family::of<GraphTransformer>("graph_transformer"); }

}  // namespace lockstep::models::graph_transformer
