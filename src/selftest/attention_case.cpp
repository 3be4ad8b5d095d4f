#include "lockstep/selftest/attention_case.h"

#include <algorithm>

#include "lockstep/core/error.h"
#include "lockstep/ops/hashing.h"
#include "lockstep/selftest/runner.h"

namespace lockstep::selftest {
namespace {

using ops::Attention;

/// With zero queries all visible keys weigh the same, and one-hot values copy `depth` of a query's weights into y.
/// compute_y(example, inputs) runs the case. The result says which weights are not zero, as [N, heads, query, key].
template <class ComputeY>
std::vector<bool> find_nonzero_weights(const AttentionCase& attention, DType precision, const ComputeY& compute_y) {
  const Example probe(attention, precision);
  Tensors inputs = probe.draw_inputs();
  std::ranges::fill(inputs.at(attention.apart ? "queries" : "qkv"), 0);
  std::vector<double>& one_hot = inputs.at(attention.apart ? "values" : "qkv");
  const int64_t heads = attention.options.heads;
  const int64_t depth = attention.depth;
  const int64_t tokens = attention.samples * attention.keys;
  const int64_t width = std::ssize(one_hot) / tokens;

  std::vector<bool> nonzero(attention.samples * heads * attention.queries * attention.keys);
  for (int64_t first = 0; first < attention.keys; first += depth) {
    std::ranges::fill(one_hot, 0);
    for (int64_t token = 0; token < tokens; ++token) {
      const int64_t d = token % attention.keys - first;
      if (d < 0 || d >= depth) continue;
      // The values are the last heads of a row, packed or not.
      for (int64_t head = 1; head <= attention.options.kv_heads; ++head)
        one_hot[(token + 1) * width - head * depth + d] = 1;
    }
    const std::vector<double> y = compute_y(probe, inputs);
    for (int64_t at = 0; at < std::ssize(y); ++at) {
      const int64_t token = at / depth / heads;
      const int64_t head = token / attention.queries * heads + at / depth % heads;
      const int64_t row = head * attention.queries + token % attention.queries;
      if (const int64_t key = first + at % depth; key < attention.keys)
        nonzero[row * attention.keys + key] = y[at] != 0;
    }
  }
  return nonzero;
}

}  // namespace

void AttentionCase::operator()(Example& example) const {
  const auto tokens = [&](const char* name, int64_t count, int64_t heads) {
    return example.variable(name, example.working({samples, count, heads * depth}), normal(0, deviation));
  };
  std::vector<Value> inputs(Attention::kInputs);
  if (apart) {
    inputs[Attention::kQueries] = tokens("queries", queries, options.heads);
    inputs[Attention::kKeys] = tokens("keys", keys, options.kv_heads);
    inputs[Attention::kValues] = tokens("values", keys, options.kv_heads);
  } else {
    inputs[Attention::kQueries] = tokens("qkv", queries, options.heads + 2 * options.kv_heads);
  }
  if (!lengths.empty()) inputs[Attention::kLengths] = example.input("lengths", i32({samples}), cycle(lengths));
  if (rounds > 0) {
    constexpr int kHashBuckets = 6;
    const Value buckets =
        example.input("buckets", i32({samples, queries, options.heads * rounds}), integers_below(kHashBuckets));
    inputs[Attention::kOrder] =
        example.emit(Op(ops::SortByBucket{kHashBuckets}), {buckets, inputs[Attention::kLengths]});
  }
  if (has_edges) inputs[Attention::kEdges] = example.input("edges", f32({samples, keys, queries}), integers_below(2));
  if (options.dropout > 0) inputs[Attention::kPositions] = example.input("positions", i64({samples}), cycle(positions));
  const std::vector<Value> outputs = example.emit_all(Op(Attention{options}), inputs);
  example.seed("y", outputs[Attention::kY]);
  example.output("log_sum_exp", outputs[Attention::kLogSumExp]);
}

// The backward pass runs too, because a backend may choose its kernel for both passes together.
std::vector<bool> AttentionCase::recover_mask(Backend& backend, DType precision) const {
  return find_nonzero_weights(*this, precision, [&](const Example& probe, const Tensors& inputs) {
    return execute(backend, probe, inputs).at("y");
  });
}

void AttentionCase::check_drop_rate(const std::vector<bool>& kept, const References& keeping_all) const {
  const std::vector<bool> seen = find_nonzero_weights(
      *this, DType::kF32,
      [&](const Example& probe, const Tensors& inputs) { return evaluate(probe, inputs, keeping_all).at("y"); });
  const auto visible = static_cast<double>(std::count(seen.begin(), seen.end(), true));
  const double dropped = 1 - static_cast<double>(std::count(kept.begin(), kept.end(), true)) / visible;
  const double rate = options.dropout;
  if (std::abs(dropped - rate) > 5 * std::sqrt(rate * (1 - rate) / visible)) {
    fail("attention dropout must drop a share {:.3f} of the weights, but drops {:.3f}", rate, dropped);
  }
}

}  // namespace lockstep::selftest
