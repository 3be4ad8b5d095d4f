#include "lockstep/ops/attention.h"

#include <algorithm>

#include "lockstep/core/error.h"
#include "lockstep/selftest/attention_mask.h"
#include "lockstep/selftest/runner.h"
#include "selftest/families.h"

namespace lockstep::selftest {
namespace {

using ops::AttentionOptions, ops::SelfAttention;

enum Part : std::uint8_t { kQuery, kKey, kValue };

/// Where things lie. A row is one query of one head of one sample, counted over [N, heads, T].
struct Layout {
  Layout(const Shape& qkv, const AttentionOptions& options)
      : heads(options.heads),
        length(qkv[1]),
        depth(qkv.back() / 3 / heads),
        rows(qkv[0] * heads * length),
        causal(options.causal) {}

  int64_t visible_keys(int64_t row) const { return causal ? row % length + 1 : length; }

  /// A token's query, key or value, in the head and sample of `row`.
  int64_t in_qkv(int64_t row, Part part, int64_t token) const {
    return (((row / length / heads * length + token) * 3 + part) * heads + row / length % heads) * depth;
  }

  int64_t in_y(int64_t row) const {
    return ((row / length / heads * length + row % length) * heads + row / length % heads) * depth;
  }

  int64_t heads;
  int64_t length;
  int64_t depth;
  int64_t rows;
  bool causal;
};

/// An empty `kept` stands for no dropout.
void attend(Call& call, const std::vector<bool>& kept) {
  const AttentionOptions& options = call.op<SelfAttention>().options;
  const Layout layout(call.shape(SelfAttention::kQkv), options);
  const Reals& qkv = call.in[SelfAttention::kQkv];
  for (int64_t row = 0; row < layout.rows; ++row) {
    const Real* query = &qkv[layout.in_qkv(row, kQuery, row % layout.length)];
    Reals scores;
    for (int64_t token = 0; token < layout.visible_keys(row); ++token) {
      const Real* key = &qkv[layout.in_qkv(row, kKey, token)];
      Real product;
      for (int64_t d = 0; d < layout.depth; ++d) product += query[d] * key[d];
      scores.push_back(product / std::sqrt(static_cast<double>(layout.depth)));
    }
    const Real normalizer = log_sum_exp(scores);
    call.out[SelfAttention::kLogSumExp][row] = normalizer;

    Real* y = &call.out[SelfAttention::kY][layout.in_y(row)];
    for (int64_t token = 0; token < layout.visible_keys(row); ++token) {
      if (!kept.empty() && !kept[row * layout.length + token]) continue;
      const Real weight = exp(scores[token] - normalizer) / (1.0 - options.dropout);
      const Real* value = &qkv[layout.in_qkv(row, kValue, token)];
      for (int64_t d = 0; d < layout.depth; ++d) y[d] += weight * value[d];
    }
  }
}

/// The mask comes from the backend, so it is checked on its own: it must drop the right share, within 5 deviations.
void check_drop_rate(const std::vector<bool>& kept, const Layout& layout, double rate) {
  double visible = 0;
  for (int64_t row = 0; row < layout.rows; ++row) visible += static_cast<double>(layout.visible_keys(row));
  const double dropped = 1 - static_cast<double>(std::count(kept.begin(), kept.end(), true)) / visible;
  if (std::abs(dropped - rate) > 5 * std::sqrt(rate * (1 - rate) / visible)) {
    fail("attention dropout must drop a share {:.3f} of the weights, but drops {:.3f}", rate, dropped);
  }
}

struct AttentionCase {
  int64_t samples;
  int64_t length;
  int heads;
  int64_t depth;
  bool causal = true;
  float dropout = 0;
  double deviation = 1;

  static std::vector<double> positions() { return {3, 0x1p33}; }
  AttentionOptions options() const { return {heads, causal, dropout, random_stream(1, "attention")}; }
  Shape shape() const { return {samples, length, 3 * depth * heads}; }

  void operator()(Example& example) const {
    const Value qkv = example.variable("qkv", example.working(shape()), normal(0, deviation));
    const Value places = dropout > 0 ? example.input("positions", i64({samples}), cycle(positions())) : Value{};
    const std::vector<Value> outputs = example.emit_all(Op(SelfAttention{options()}), {qkv, places});
    example.seed("y", outputs[SelfAttention::kY]);
    example.output("log_sum_exp", outputs[SelfAttention::kLogSumExp]);
  }
};

/// The inner rounding is that of y, which the backward pass reads. Where cuDNN can take over, it also rounds the
/// weights and the scores' gradients, to multiply them on tensor cores.
void add(Table& table, const char* name, const AttentionCase& attention, Tolerance tolerance = {.inner_roundings = 1}) {
  if (attention.depth % 8 == 0) tolerance.cuda_roundings = 2;
  table.add(name, attention, tolerance);
  if (attention.dropout == 0) return;
  table.cases.back().adapt = [attention](References& references, Backend& backend, DType precision) {
    const std::vector<bool> kept =
        recover_attention_mask(backend, attention.options(), {precision, attention.shape()}, attention.positions());
    check_drop_rate(kept, Layout(attention.shape(), attention.options()), attention.dropout);
    references[SelfAttention::kName] = [kept](Call& call) { attend(call, kept); };
  };
}

}  // namespace

// With zero queries all visible keys weigh the same, and one-hot values copy `depth` of a query's weights into y.
std::vector<bool> recover_attention_mask(Backend& backend, const AttentionOptions& options, const TensorType& qkv,
                                         const std::vector<double>& positions) {
  const auto build = [&](Example& example) {
    // With a backward pass, since a backend may choose its kernel for both passes together.
    const Value input = example.variable("qkv", qkv);
    const Value places = example.input("positions", i64({qkv.shape[0]}), cycle(positions));
    example.seed("y", example.emit(Op(SelfAttention{options}), {input, places}));
  };
  const Example probe(build, qkv.dtype);
  const Layout layout(qkv.shape, options);
  Tensors inputs = probe.draw_inputs();
  std::vector<double>& one_hot = inputs.at("qkv");
  std::vector<bool> kept(layout.rows * layout.length);
  for (int64_t first = 0; first < layout.length; first += layout.depth) {
    const int64_t keys = std::min(layout.depth, layout.length - first);
    std::ranges::fill(one_hot, 0);
    for (int64_t row = 0; row < layout.rows; row += layout.length) {
      for (int64_t d = 0; d < keys; ++d) one_hot[layout.in_qkv(row, kValue, first + d) + d] = 1;
    }
    const std::vector<double> y = execute(backend, probe, inputs).at("y");
    for (int64_t row = 0; row < layout.rows; ++row) {
      for (int64_t d = 0; d < keys; ++d) kept[row * layout.length + first + d] = y[layout.in_y(row) + d] != 0;
    }
  }
  return kept;
}

void add_attention(Table& table) {
  table.define(SelfAttention::kName, [](Call& call) { attend(call, {}); });

  // {samples, length, heads, depth}
  add(table, "attention/causal_1", {2, 1, 3, 5});
  add(table, "attention/causal_7_depth_1", {3, 7, 2, 1});
  add(table, "attention/causal_63", {2, 63, 2, 7});
  add(table, "attention/causal_64_depth_64", {1, 64, 1, 64});
  add(table, "attention/causal_65", {1, 65, 3, 17});
  add(table, "attention/causal_150", {2, 150, 2, 5});
  add(table, "attention/causal_heads_of_24", {2, 37, 3, 24});
  add(table, "attention/causal_depth_83", {1, 18, 2, 83});
  // Whole tiles of cuDNN's, as real models have.
  add(table, "attention/causal_256_depth_16", {2, 256, 1, 16});
  add(table, "attention/causal_128_depth_128", {1, 128, 1, 128});
  add(table, "attention/full_1", {.samples = 1, .length = 1, .heads = 1, .depth = 3, .causal = false});
  add(table, "attention/full_heads_of_24", {.samples = 2, .length = 37, .heads = 3, .depth = 24, .causal = false});
  add(table, "attention/full_63", {.samples = 1, .length = 63, .heads = 2, .depth = 9, .causal = false});
  add(table, "attention/full_65", {.samples = 2, .length = 65, .heads = 1, .depth = 19, .causal = false});
  add(table, "attention/full_150", {.samples = 1, .length = 150, .heads = 2, .depth = 3, .causal = false});
  // Scores pass 100, where exp() overflows. Each is off by a few times 100 * 2^-24, and so is its weight. The
  // softmax is nearly one-hot, so a query's gradient is what is left of terms |dy| |y| |key| about 4 times its scale,
  // and y's rounding counts 4 times.
  add(table, "attention/large_scores", {.samples = 1, .length = 131, .heads = 1, .depth = 8, .deviation = 6},
      {.arithmetic = 3e-5, .inner_roundings = 4});
  add(table, "attention/dropout_causal", {.samples = 2, .length = 70, .heads = 2, .depth = 11, .dropout = 0.25F});
  add(table, "attention/dropout_full",
      {.samples = 1, .length = 67, .heads = 2, .depth = 16, .causal = false, .dropout = 0.1F});
}

}  // namespace lockstep::selftest
