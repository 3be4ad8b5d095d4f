#include "backend/cpu/simd/loops.h"

namespace lockstep::cpu {

using ops::CrossEntropy, ops::CrossEntropyGrad, ops::SumRows;

namespace {

struct RowScore {
  float log_sum_exp = 0;
  float loss = 0;
  bool correct = false;
};

template <class T>
RowScore score_row(const CrossEntropy& op, const T* logits, std::int32_t label) {
  Vec peaks = broadcast(-__builtin_inff());
  for_each_pack(0, op.classes,
                [&](auto pack) { peaks = max(peaks, pack.masked(pack.load(logits), -__builtin_inff())); });
  const float peak = max_lanes(peaks);
  const float log_sum =
      __builtin_logf(sum_packs(op.classes, [&](auto pack) { return Math::exp(pack.load(logits) - peak); }));

  float target = to_float(logits[label]) - peak;  // The logits' mean under the target distribution, less the peak.
  bool correct = target == 0;
  for (std::int32_t rival = 0; correct && rival < label; ++rival) correct = to_float(logits[rival]) < peak;
  if (op.smoothing > 0) {
    const float sum = sum_packs(op.classes, [&](auto pack) { return pack.load(logits) - peak; });
    target += op.smoothing * (sum / static_cast<float>(op.classes) - target);
  }
  return {peak + log_sum, log_sum - target, correct};
}

}  // namespace

template <>
void run<kIsa>(const CrossEntropy& op, const Launch& launch) {
  const Tensor& input = launch.inputs[CrossEntropy::kLogits];
  const int64_t rows = input.shape().rows();
  const int64_t width = input.shape().back();
  const auto* labels = launch.in<std::int32_t>(CrossEntropy::kLabels) + op.first_label;
  auto* log_sum_exp = launch.out<float>(CrossEntropy::kLogSumExp);
  auto* row_loss = launch.out<float>(CrossEntropy::kLoss);
  auto* row_correct = launch.scratch<float>();

  with_element_type(input, [&]<class T>(T) {
    const T* logits = launch.in<T>(CrossEntropy::kLogits);
    parallel_rows(rows, width, [=](int64_t row) {
      const RowScore score = labels[row] < 0 ? RowScore{} : score_row(op, logits + row * width, labels[row]);
      log_sum_exp[row] = score.log_sum_exp;
      row_loss[row] = score.loss;
      row_correct[row] = score.correct ? 1 : 0;
    });
  });

  double correct = 0;
  int64_t count = 0;
  for (int64_t row = 0; row < rows; ++row) {
    correct += row_correct[row];
    count += labels[row] < 0 ? 0 : 1;
  }
  *launch.out<float>(CrossEntropy::kCount) = static_cast<float>(count);
  *launch.out<float>(CrossEntropy::kCorrect) = static_cast<float>(correct);
}

template <>
void run<kIsa>(const CrossEntropyGrad& op, const Launch& launch) {
  using Self = CrossEntropyGrad;
  const Tensor& input = launch.inputs[Self::kLogits];
  const int64_t width = input.shape().back();
  const auto* labels = launch.in<std::int32_t>(Self::kLabels) + op.first_label;
  const auto* log_sum_exp = launch.in<float>(Self::kLogSumExp);
  const float share_of_each = op.smoothing / static_cast<float>(op.classes);

  with_element_type(input, [&]<class T>(T) {
    parallel_rows(input.shape().rows(), width, [=, &launch](int64_t row) {
      const T* logits = launch.in<T>(Self::kLogits) + row * width;
      T* dlogits = launch.out<T>(Self::kDlogits) + row * width;
      const std::int32_t label = labels[row];
      if (label >= 0) {
        const float dloss = launch.in<float>(Self::kDloss)[row];
        const float normalizer = log_sum_exp[row];
        const auto excess = [=](Vec logit) { return Math::exp(logit - normalizer) - share_of_each; };
        // The label's logit is read first, because the gradient may overwrite the logits.
        const float label_excess = excess(broadcast(to_float(logits[label])))[0] - (1 - op.smoothing);
        for_each_pack(0, op.classes, [&](auto pack) { pack.store(dlogits, excess(pack.load(logits)) * dloss); });
        store_one(dlogits + label, label_excess * dloss);
      }
      for_each_pack(label >= 0 ? op.classes : 0, width, [&](auto pack) { pack.store(dlogits, Vec{}); });
    });
  });
}

template <>
void run<kIsa>(const SumRows& /*op*/, const Launch& launch) {
  const int64_t rows = launch.inputs[SumRows::kX].elements();
  const auto* x = launch.in<float>(SumRows::kX);
  const auto* weights = launch.in<float>(SumRows::kWeights);
  double sum = 0;
  for (int64_t row = 0; row < rows; ++row) sum += weights != nullptr ? weights[row] * x[row] : x[row];
  *launch.out<float>(SumRows::kSum) = static_cast<float>(sum);
}

}  // namespace lockstep::cpu
