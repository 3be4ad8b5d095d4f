#include "lockstep/ops/cross_entropy.h"

#include <algorithm>

#include "selftest/families.h"

namespace lockstep::selftest {
namespace {

using ops::BinaryCrossEntropy, ops::CrossEntropy, ops::SumRows;

void cross_entropy(Call& call) {
  const auto& op = call.op<CrossEntropy>();
  const Shape& shape = call.shape(CrossEntropy::kLogits);
  for (int64_t row = 0; row < shape.rows(); ++row) {
    const int64_t label = call.integer(CrossEntropy::kLabels, op.first_label + row);
    if (label < 0) continue;
    const auto first = call.in[CrossEntropy::kLogits].begin() + row * shape.back();
    const Reals logits(first, first + op.classes);
    const Real normalizer = log_sum_exp(logits);
    for (int64_t i = 0; i < op.classes; ++i) {
      const double target = op.smoothing / static_cast<double>(op.classes) + (i == label ? 1.0 - op.smoothing : 0);
      call.out[CrossEntropy::kLoss][row] += target * (normalizer - logits[i]);
    }
    const int64_t first_largest = std::ranges::max_element(logits, {}, &Real::value) - logits.begin();
    call.out[CrossEntropy::kCount][0] += 1;
    call.out[CrossEntropy::kCorrect][0] += first_largest == label ? 1 : 0;
    call.out[CrossEntropy::kLogSumExp][row] = normalizer;
  }
}

void binary_cross_entropy(Call& call) {
  const auto [smoothing, neutral, threshold] = call.op<BinaryCrossEntropy>();
  const Shape& shape = call.shape(BinaryCrossEntropy::kLogits);
  for (int64_t at = 0; at < shape.elements(); ++at) {
    if (call.integer(BinaryCrossEntropy::kLabels, at / shape.back()) < 0) continue;
    double target = std::lerp(call.in[BinaryCrossEntropy::kTargets][at].value, double{neutral}, double{smoothing});
    if (threshold != 0) target = target > threshold ? 1 : 0;
    const Real logit = call.in[BinaryCrossEntropy::kLogits][at];
    const Real normalizer = log_sum_exp({0, logit});
    call.out[BinaryCrossEntropy::kLoss][at / shape.back()] +=
        (target * (normalizer - logit) + (1 - target) * normalizer) / static_cast<double>(shape.back());
  }
}

/// Every third row is padding, and holds NaN.
auto binary_case(const Shape& shape, const BinaryCrossEntropy& op, double deviation) {
  return [=](Example& example) {
    const Value logits = example.variable("logits", example.working(shape), [=](int64_t index, double z) {
      return index / shape.back() % 3 == 2 ? kNaN : deviation * z;
    });
    const Value targets = example.input("targets", f32(shape), cycle({0, 1, 0, 0.125, 0.875, 0, 0.5}));
    const Value labels = example.input("labels", i32({shape[0]}), cycle({0, 4, -1}));
    example.seed("loss", example.emit(Op(op), {logits, targets, labels}), above(0.5));
  };
}

void sum_rows(Call& call) {
  for (std::size_t row = 0; row < call.in[SumRows::kX].size(); ++row) {
    const Real weight = call.has(SumRows::kWeights) ? call.in[SumRows::kWeights][row] : 1;
    call.out[SumRows::kSum][0] += weight * call.in[SumRows::kX][row];
  }
}

auto sum_rows_case(const Shape& rows, bool weighted) {
  return [=](Example& example) {
    const Value x = example.variable("x", f32(rows), above(0));
    const Value weights = weighted ? example.input("weights", f32(rows), normal(1, 1)) : Value{};
    example.seed("sum", example.emit(Op(SumRows{}), {x, weights}));
  };
}

/// Padded columns and ignored rows hold NaN and infinity.
struct LossCase {
  Shape shape;
  int64_t classes = shape.back();
  float smoothing = 0;
  int64_t ignore_every = 0;  ///< 0: no row is ignored.
  Filler logits = normal(0, 3);

  void operator()(Example& example) const {
    const auto ignored = [every = ignore_every](int64_t row) { return every > 0 && row % every == 0; };
    const Filler padded_logits = [self = *this, ignored](int64_t index, double z) {
      const bool real = index % self.shape.back() < self.classes && !ignored(index / self.shape.back());
      if (real) return self.logits(index, z);
      return z < 0 ? kNaN : kInfinity;
    };
    const Filler some_labels = [ignored, label = integers_below(classes)](int64_t row, double z) {
      return ignored(row) ? -1 - label(row, z) : label(row, z);
    };
    const Value x = example.variable("logits", example.working(shape), padded_logits);
    const Value labels = example.input("labels", i32(shape.without_back()), some_labels);
    const std::vector<Value> outputs = example.emit_all(Op(CrossEntropy{classes, smoothing}), {x, labels});
    example.seed("loss", outputs[CrossEntropy::kLoss], above(0.5));
    example.output("count", outputs[CrossEntropy::kCount]);
    example.output("correct", outputs[CrossEntropy::kCorrect]);
    example.output("log_sum_exp", outputs[CrossEntropy::kLogSumExp]);
  }
};

void run_of_rows_case(Example& example) {
  const Value logits = example.variable("logits", example.working({1, 7, 19}));
  const Value labels = example.input("labels", i32({15}), integers_below(19));
  example.seed("loss", example.emit(Op(CrossEntropy{.classes = 19, .first_label = 5}), {logits, labels}));
}

}  // namespace

void add_cross_entropy(Table& table) {
  table.define(CrossEntropy::kName, cross_entropy);
  table.define(BinaryCrossEntropy::kName, binary_cross_entropy);
  table.define(SumRows::kName, sum_rows);

  table.add("binary_cross_entropy/plain", binary_case({301, 5}, {}, 3));
  table.add("binary_cross_entropy/smoothing", binary_case({4, 1000}, {.smoothing = 0.1F, .neutral = 0.5F}, 3));
  table.add("binary_cross_entropy/threshold_far_apart", binary_case({7, 19}, {.threshold = 0.2F}, 300));

  table.add("sum_rows/one", sum_rows_case({1}, /*weighted=*/false));
  table.add("sum_rows/many", sum_rows_case({3, 1709}, /*weighted=*/false));
  table.add("sum_rows/weighted", sum_rows_case({7, 41}, /*weighted=*/true));
  table.add("cross_entropy/one_class", LossCase{{3, 1}});
  table.add("cross_entropy/run_of_rows", run_of_rows_case);
  table.add("cross_entropy/plain", LossCase{{37, 10}});
  table.add("cross_entropy/padded_columns", LossCase{.shape = {2, 9, 64}, .classes = 37});
  table.add("cross_entropy/ignored_rows", LossCase{.shape = {3, 11, 19}, .ignore_every = 3});
  table.add("cross_entropy/no_real_rows", LossCase{.shape = {5, 19}, .ignore_every = 1});
  table.add("cross_entropy/smoothing",
            LossCase{.shape = {21, 24}, .classes = 21, .smoothing = 0.1F, .ignore_every = 4});
  table.add("cross_entropy/many_rows", LossCase{.shape = {3, 1709, 7}, .smoothing = 0.2F, .ignore_every = 5});
  table.add("cross_entropy/vocabulary", LossCase{.shape = {3, 50304}, .classes = 50257, .smoothing = 0.1F});
  table.add("cross_entropy/ties", LossCase{.shape = {301, 19}, .logits = integers_below(2)});
  table.add("cross_entropy/aligned_ties", LossCase{.shape = {301, 24}, .logits = integers_below(2)});
  table.add("cross_entropy/far_apart", LossCase{.shape = {33, 21}, .logits = normal(0, 1e4)});
  // An f32 log_sum_exp near 200 is off by up to 200 * 2^-24, and so is each probability made from it.
  table.add("cross_entropy/large_logits", LossCase{.shape = {33, 21}, .logits = normal(200, 3)}, {.arithmetic = 2e-5});
  table.add("cross_entropy/very_negative", LossCase{.shape = {33, 21}, .logits = normal(-200, 3)},
            {.arithmetic = 2e-5});
}

}  // namespace lockstep::selftest
