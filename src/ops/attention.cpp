#include "lockstep/ops/attention.h"

#include <algorithm>

#include "lockstep/core/error.h"
#include "lockstep/graph/backward.h"

namespace lockstep::ops {
namespace {

/// How many heads lie side by side in a row of the `queries` input.
int heads_in_queries(const AttentionOptions& options, bool packed) {
  return options.heads + (packed ? 2 * options.kv_heads : 0);
}

void check_attention_options(const AttentionOptions& options, bool sorted) {
  if (options.heads % options.kv_heads != 0) {
    refuse("{} query heads cannot share {} key heads evenly", options.heads, options.kv_heads);
  }
  if (options.window > 0 && !options.causal) refuse("only causal attention can have a sliding window");
  if (options.dropout > 0 && (sorted || options.avoids_self)) refuse("hashed attention has no dropout");
}

}  // namespace

formulas::AttentionGeometry AttentionOptions::geometry(const TensorType& queries, const TensorType& keys,
                                                       const TensorType& order) const {
  const int64_t query_count = queries.shape[1];
  const int64_t key_count = keys.present() ? keys.shape[1] : query_count;
  const int64_t longest = std::max(query_count, key_count);
  return {.samples = queries.shape[0],
          .queries = query_count,
          .keys = key_count,
          .heads = heads,
          .kv_heads = kv_heads,
          .depth = queries.shape.back() / heads_in_queries(*this, !keys.present()),
          .window = window < longest ? window : 0,
          .chunk = chunk > 0 ? std::min(chunk, longest) : longest,
          .rounds = order.present() ? order.shape[1] / heads : 1,
          .causal = causal,
          .sorted = order.present(),
          .avoids_self = avoids_self};
}

formulas::AttentionGeometry geometry_of(const AttentionOptions& options, const Types& inputs) {
  return options.geometry(inputs[Attention::kQueries], inputs[Attention::kKeys], inputs[Attention::kOrder]);
}

Types Attention::infer(const InputTypes& in) const {
  const bool sorted = in[kOrder].present();
  const bool packed = !in[kKeys].present() && !in[kValues].present();
  check_attention_options(options, sorted);
  const auto& [dtype, shape] = in.floating(kQueries, "queries", 3);
  if (shape.back() % heads_in_queries(options, packed) != 0) {
    refuse("{} cannot be split into {}{} heads", to_string(in[kQueries]), packed ? "queries, keys and values of " : "",
           options.heads);
  }
  const int64_t samples = shape[0];
  const int64_t queries = shape[1];
  const int64_t depth = shape.back() / heads_in_queries(options, packed);
  const bool compares_positions = options.causal || options.chunk > 0 || options.avoids_self || sorted;
  const int64_t keys = packed || compares_positions ? queries : in.floating(kKeys, "keys", 3).shape[1];
  if (!packed)
    in.expect(kValues, "values", in.expect(kKeys, "keys", {dtype, {samples, keys, options.kv_heads * depth}}));
  in.allow(kLengths, "lengths", i32({samples}));
  in.allow(kEdges, "edges", f32({samples, keys, queries}));
  if (sorted) {
    in.expect(kOrder, "the order",
              i32({samples, round_up(std::max<int64_t>(1, in[kOrder].shape[1]), options.heads), keys}));
  }
  if (options.dropout > 0) in.expect(kPositions, "positions", i64({samples}));
  return {{dtype, shape.with_back(options.heads * depth)}, f32({samples, options.heads, queries})};
}

void Attention::differentiate(Backward& backward) const {
  const auto gradients = backward.emit_all(AttentionGrad{options}, backward.input(kQueries), backward.input(kKeys),
                                           backward.input(kValues), backward.input(kLengths), backward.input(kOrder),
                                           backward.input(kEdges), backward.input(kPositions), backward.gradient(kY),
                                           backward.output(kY), backward.output(kLogSumExp));
  for (const int slot : {kQueries, kKeys, kValues}) backward.contribute(slot, gradients[slot]);
}

Types AttentionGrad::infer(const InputTypes& in) const {
  in.expect(kDy, "the gradient", in[kY]);
  return {in[kQueries], in[kKeys], in[kValues]};
}

}  // namespace lockstep::ops
