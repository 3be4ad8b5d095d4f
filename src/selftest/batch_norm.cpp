#include "lockstep/ops/batch_norm.h"

#include "lockstep/ops/elementwise.h"
#include "lockstep/ops/views.h"
#include "selftest/families.h"

namespace lockstep::selftest {
namespace {

using ops::BatchNorm, ops::BatchNormApply, ops::BatchNormInference, ops::BatchNormMoments, ops::MergeMoments,
    ops::ShareGradSums;

/// Element i of y, from that of x with mean 0 and variance 1.
template <class Norm>
Real finish(const Call& call, int64_t i, const Real& normalized) {
  const int64_t channel = i % call.shape(Norm::kX).back();
  Real y = normalized * call.in[Norm::kGain][channel] + call.in[Norm::kBias][channel];
  if (call.has(Norm::kResidual)) y += call.in[Norm::kResidual][i];
  return call.op<Norm>().relu && y.value <= 0 ? 0 : y;
}

void batch_norm(Call& call) {
  const Reals& x = call.in[BatchNorm::kX];
  const Shape& shape = call.shape(BatchNorm::kX);
  const int64_t channels = shape.back();
  const int64_t end = shape.elements() / shape[0] * call.integer(BatchNorm::kRealRows);
  const double count = static_cast<double>(end) / static_cast<double>(channels);
  const Real samples = call.in[BatchNorm::kRealRows][0];

  for (int64_t channel = 0; channel < channels; ++channel) {
    Real mean;
    for (int64_t i = channel; i < end; i += channels) mean += x[i] / count;
    Real variance;
    for (int64_t i = channel; i < end; i += channels) variance += (x[i] - mean) * (x[i] - mean) / count;
    const Real deviation = sqrt(variance + call.op<BatchNorm>().epsilon);
    for (int64_t i = channel; i < end; i += channels) {
      call.out[BatchNorm::kY][i] = finish<BatchNorm>(call, i, (x[i] - mean) / deviation);
    }
    call.out[BatchNorm::kStatistics][channel] = mean;
    call.out[BatchNorm::kStatistics][channels + channel] = 1 / deviation;
    call.out[BatchNorm::kMoments][channel] = samples * mean;
    if (count > 1) call.out[BatchNorm::kMoments][channels + channel] = samples * variance * count / (count - 1);
  }
  call.out[BatchNorm::kMoments].back() = samples;
}

void batch_norm_moments(Call& call) {
  const Reals& x = call.in[BatchNormMoments::kX];
  const Shape& shape = call.shape(BatchNormMoments::kX);
  const int64_t channels = shape.back();
  const int64_t end = shape.elements() / shape[0] * call.integer(BatchNormMoments::kRealRows);
  const double count = static_cast<double>(end) / static_cast<double>(channels);
  const Real samples = call.in[BatchNormMoments::kRealRows][0];
  Reals& moments = call.out[BatchNormMoments::kMoments];
  for (int64_t channel = 0; channel < channels; ++channel) {
    Real mean;
    for (int64_t i = channel; i < end; i += channels) mean += x[i] / count;
    moments[channel] = samples * mean;
    for (int64_t i = channel; i < end && count > 1; i += channels) {
      moments[channels + channel] += samples * (x[i] - mean) * (x[i] - mean) / (count - 1);
    }
  }
  moments.back() = samples;
}

/// The variance within the groups, and that between them.
void merge_moments(Call& call) {
  const Reals& groups = call.in[MergeMoments::kGroups];
  const int64_t width = call.shape(MergeMoments::kGroups).back();
  const int64_t channels = width / 2;
  const auto pixels = static_cast<double>(call.op<MergeMoments>().pixels);
  std::vector<int64_t> starts;  // Where each group that has samples starts.
  double samples = 0;
  for (int64_t start = 0; start < std::ssize(groups); start += width) {
    if (groups[start + width - 1].value > 0) starts.push_back(start);
    samples += groups[start + width - 1].value;
  }
  const double count = samples * pixels;
  for (int64_t channel = 0; channel < channels; ++channel) {
    Real mean;
    for (const int64_t start : starts) mean += groups[start + channel] / samples;
    Real variance;
    for (const int64_t start : starts) {
      const double own = groups[start + width - 1].value;
      const Real distance = groups[start + channel] / own - mean;
      variance +=
          (groups[start + channels + channel] / own * (own * pixels - 1) + distance * distance * own * pixels) / count;
    }
    call.out[MergeMoments::kStatistics][channel] = mean;
    call.out[MergeMoments::kStatistics][channels + channel] = 1 / sqrt(variance + call.op<MergeMoments>().epsilon);
    call.out[MergeMoments::kMoments][channel] = mean * samples;
    if (count > 1) call.out[MergeMoments::kMoments][channels + channel] = variance * samples * count / (count - 1);
  }
  call.out[MergeMoments::kMoments].back() = samples;
}

void batch_norm_apply(Call& call) {
  using Self = BatchNormApply;
  const Shape& shape = call.shape(Self::kX);
  const Reals& statistics = call.in[Self::kStatistics];
  for (int64_t i = 0; i < shape.elements() / shape[0] * call.integer(Self::kRealRows); ++i) {
    const int64_t channel = i % shape.back();
    call.out[Self::kY][i] =
        finish<Self>(call, i, (call.in[Self::kX][i] - statistics[channel]) * statistics[shape.back() + channel]);
  }
}

void share_grad_sums(Call& call) {
  using Self = ShareGradSums;
  const Real share = call.in[Self::kRealRows][0] / call.in[Self::kMoments].back();
  const std::size_t channels = call.out[Self::kDgain].size();
  for (std::size_t channel = 0; channel < channels; ++channel) {
    call.out[Self::kDgain][channel] = call.in[Self::kTotals][channel] * share;
    call.out[Self::kDbias][channel] = call.in[Self::kTotals][channels + channel] * share;
  }
}

void batch_norm_inference(Call& call) {
  using Self = BatchNormInference;
  const Shape& shape = call.shape(Self::kX);
  for (int64_t i = 0; i < shape.elements(); ++i) {
    const int64_t channel = i % shape.back();
    const Real deviation = sqrt(call.in[Self::kVariance][channel] + call.op<Self>().epsilon);
    call.out[Self::kY][i] = finish<Self>(call, i, (call.in[Self::kX][i] - call.in[Self::kMean][channel]) / deviation);
  }
}

struct TrainingCase {
  Shape shape;
  int64_t real_rows = shape[0];
  bool relu = false;
  bool residual = false;
  double mean = 0.5;
  double padding = kNaN;  ///< In x, the residual and the output's gradient.
  float epsilon = 1e-5F;
  bool synchronized = false;  ///< Runs the batch norm over ranks, with this rank as the only one.

  Filler padded(double real_mean) const {
    return [end = shape.elements() / shape[0] * real_rows, real_mean, garbage = padding](int64_t index, double z) {
      return index < end ? real_mean + z : garbage;
    };
  }

  std::vector<Value> normalize(Example& example) const {
    const Value x = example.variable("x", example.working(shape), padded(mean));
    const Value gain = example.variable("gain", f32({shape.back()}));
    const Value bias = example.variable("bias", f32({shape.back()}));
    const Value rows = example.input("real_rows", i32({1}), cycle({static_cast<double>(real_rows)}));
    const Value shortcut = residual ? example.variable("residual", x.type, padded(0)) : Value{};
    if (!synchronized) return example.emit_all(Op(BatchNorm{epsilon, relu}), {x, gain, bias, rows, shortcut});
    Value own = example.emit(Op(BatchNormMoments{}), {x, rows});
    own = example.emit(Op(ops::Reshape{{1, 1, own.shape().back()}}), {own});
    const std::vector<Value> merged = example.emit_all(Op(MergeMoments{shape.rows() / shape[0], epsilon}), {own});
    return {example.emit(Op(BatchNormApply{relu}), {x, gain, bias, rows, shortcut, merged[0], merged[1]}), merged[0],
            merged[1]};
  }

  void operator()(Example& example) const {
    const std::vector<Value> outputs = normalize(example);
    example.seed("y", outputs[BatchNorm::kY], padded(0));
    // Without real rows the statistics are undefined.
    if (real_rows > 0) example.output("statistics", outputs[BatchNorm::kStatistics]);
    example.output("moments", outputs[BatchNorm::kMoments]);
  }
};

/// dy is needed again and y is not, so the gated gradient overwrites y.
void shared_gradient_case(Example& example) {
  const Value y =
      TrainingCase{.shape = {3, 4, 5, 21}, .relu = true, .residual = true}.normalize(example)[BatchNorm::kY];
  const Value other = example.variable("other", y.type);
  example.seed("sum", example.emit(Op(ops::Add{}), {y, other}));
}

/// y is read twice, so its two gradients are summed: with a residual, within the backward pass; else for dx to
/// overwrite.
auto two_readers_case(int64_t channels, bool residual = true) {
  return [=](Example& example) {
    const TrainingCase norm{.shape = {3, 4, 5, channels}, .relu = true, .residual = residual};
    const Value y = norm.normalize(example)[BatchNorm::kY];
    example.seed("y", y);
    example.seed("again", y);
  };
}

/// Groups of these many samples, whose means lie around `mean`.
auto merge_case(const std::vector<double>& samples, int64_t channels, int64_t pixels, double mean) {
  return [=](Example& example) {
    const int64_t width = 2 * channels + 1;
    const Value groups = example.input("groups", f32({1, std::ssize(samples), width}), [=](int64_t index, double z) {
      const int64_t column = index % width;
      return samples[index / width] * (column < channels ? mean + z : column < 2 * channels ? 0.1 + z * z : 1);
    });
    const std::vector<Value> merged = example.emit_all(Op(MergeMoments{pixels}), {groups});
    example.output("statistics", merged[MergeMoments::kStatistics]);
    example.output("moments", merged[MergeMoments::kMoments]);
  };
}

void share_case(Example& example) {
  constexpr int64_t kChannels = 301;
  const Value totals = example.input("totals", f32({1, 2 * kChannels}));
  const Value rows = example.input("real_rows", i32({1}), cycle({3}));
  const Value moments = example.input("moments", f32({2 * kChannels + 1}),
                                      [](int64_t index, double z) { return index == 2 * kChannels ? 7 : z; });
  const std::vector<Value> shares = example.emit_all(Op(ShareGradSums{}), {totals, rows, moments});
  example.output("dgain", shares[ShareGradSums::kDgain]);
  example.output("dbias", shares[ShareGradSums::kDbias]);
}

auto inference_case(const Shape& shape, bool relu_and_residual, bool backward = false) {
  return [=](Example& example) {
    const auto operand = [&](const char* name, const TensorType& type) {
      return backward ? example.variable(name, type) : example.input(name, type);
    };
    const TensorType per_channel = f32({shape.back()});
    const Value x = operand("x", example.working(shape));
    const Value gain = operand("gain", per_channel);
    const Value bias = operand("bias", per_channel);
    const Value mean = example.input("mean", per_channel);
    const Value variance = example.input("variance", per_channel, above(0.1));
    const Value residual = relu_and_residual ? operand("residual", x.type) : Value{};
    const BatchNormInference op{1e-2F, relu_and_residual};
    const Value y = example.emit(Op(op), {x, gain, bias, mean, variance, residual});
    if (backward) return example.seed("y", y);
    example.output("y", y);
  };
}

}  // namespace

void add_batch_norm(Table& table) {
  table.define(BatchNorm::kName, batch_norm);
  table.define(BatchNormMoments::kName, batch_norm_moments);
  table.define(MergeMoments::kName, merge_moments);
  table.define(BatchNormApply::kName, batch_norm_apply);
  table.define(ShareGradSums::kName, share_grad_sums);
  table.define(BatchNormInference::kName, batch_norm_inference);

  table.add("batch_norm/plain", TrainingCase{.shape = {3, 5, 7, 19}, .epsilon = 0.1F});
  table.add("batch_norm/matrix", TrainingCase{.shape = {11, 37}, .relu = true});
  table.add("batch_norm/residual", TrainingCase{.shape = {2, 3, 3, 16}, .residual = true});
  table.add("batch_norm/tall", TrainingCase{.shape = {5, 41, 43, 5}, .relu = true, .residual = true});
  table.add("batch_norm/wide", TrainingCase{.shape = {6, 3, 5, 531}, .real_rows = 5, .relu = true});
  table.add("batch_norm/aligned",
            TrainingCase{.shape = {5, 13, 11, 24}, .real_rows = 4, .relu = true, .residual = true});
  table.add("batch_norm/aligned_wide", TrainingCase{.shape = {3, 4, 5, 296}, .relu = true});
  table.add("batch_norm/one_channel", TrainingCase{.shape = {4, 9, 9, 1}});
  table.add("batch_norm/one_value", TrainingCase{.shape = {2, 1, 1, 7}, .real_rows = 1});
  table.add("batch_norm/nan_padding",
            TrainingCase{.shape = {5, 3, 3, 21}, .real_rows = 2, .relu = true, .residual = true});
  table.add("batch_norm/huge_padding", TrainingCase{.shape = {5, 3, 3, 21}, .real_rows = 3, .padding = 1e30});
  table.add("batch_norm/no_real_rows",
            TrainingCase{.shape = {3, 2, 3, 21}, .real_rows = 0, .relu = true, .residual = true});
  // The f32 mean is off by up to 1000 * 2^-24 deviations. E[x^2] - E[x]^2 would be off by 1000 times that.
  table.add("batch_norm/large_mean", TrainingCase{.shape = {4, 9, 11, 13}, .mean = 1000}, {.arithmetic = 6e-5});
  table.add("batch_norm/shared_gradient", shared_gradient_case, {.inner_roundings = 1});
  table.add("batch_norm/two_readers", two_readers_case(21), {.inner_roundings = 1});
  table.add("batch_norm/two_readers_aligned", two_readers_case(24), {.inner_roundings = 1});
  table.add("batch_norm/two_readers_no_residual", two_readers_case(21, false), {.inner_roundings = 1});
  table.add_communicating("batch_norm_apply/plain",
                          TrainingCase{.shape = {3, 5, 7, 19}, .relu = true, .synchronized = true});
  table.add_communicating(
      "batch_norm_apply/padded",
      TrainingCase{.shape = {5, 3, 5, 24}, .real_rows = 3, .relu = true, .residual = true, .synchronized = true});
  table.add_communicating("batch_norm_apply/no_real_rows",
                          TrainingCase{.shape = {2, 2, 3, 21}, .real_rows = 0, .synchronized = true});
  table.add("merge_moments/uneven", merge_case({0, 3, 1, 0, 4}, 301, 15, 0.5));
  table.add("merge_moments/single_values", merge_case({1, 1, 1}, 7, 1, 0.5));
  table.add("merge_moments/large_mean", merge_case({4, 4, 3}, 13, 49, 1000));
  table.add("share_grad_sums/plain", share_case);
  table.add("batch_norm_inference/plain", inference_case({3, 5, 7, 19}, false));
  table.add("batch_norm_inference/aligned", inference_case({3, 9, 11, 40}, true));
  table.add("batch_norm_inference/large", inference_case({3, 9, 11, 131}, true));
  table.add("batch_norm_inference/frozen", inference_case({3, 5, 7, 19}, false, /*backward=*/true));
  table.add("batch_norm_inference/frozen_relu", inference_case({3, 5, 7, 19}, true, /*backward=*/true));
  table.add("batch_norm_inference/frozen_aligned", inference_case({3, 5, 4, 40}, true, /*backward=*/true));
}

}  // namespace lockstep::selftest
