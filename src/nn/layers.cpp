#include "lockstep/nn/layers.h"

#include <algorithm>
#include <cmath>

#include "lockstep/core/error.h"
#include "lockstep/nn/batch.h"
#include "lockstep/nn/lora.h"
#include "lockstep/nn/parameter.h"
#include "lockstep/ops/all.h"
#include "lockstep/ops/views.h"

namespace lockstep::nn {
namespace {

/// Gives ops::BatchNorm's outputs, with the statistics of all ranks of the builder's group.
std::vector<Value> normalize_over_ranks(const Scope& scope, Value x, Value gain, Value bias, Value residual,
                                        bool relu) {
  const NormGroup& group = scope.builder().norm_group;
  const Value rows = real_rows(scope);
  Value own = scope.emit(ops::BatchNormMoments{}, x, rows);
  own = scope.emit(ops::Reshape{{1, 1, own.shape().back()}}, own);
  Value all = pad(scope, own, group.rank, group.ranks);  // [1, ranks, 2 C + 1]
  all = scope.emit(ops::AllReduceWait{}, scope.emit(ops::AllReduceStart{ops::Collective::kAllGather}, all));
  const auto merged = scope.emit_all(ops::MergeMoments{.pixels = x.shape().rows() / x.shape()[0]}, all);
  const Value statistics = merged[ops::MergeMoments::kStatistics];
  const Value moments = merged[ops::MergeMoments::kMoments];
  return {scope.emit(ops::BatchNormApply{relu}, x, gain, bias, rows, residual, statistics, moments), statistics,
          moments};
}

}  // namespace

Value normalize_images(const Scope& scope, Value images, std::span<const double> mean,
                       std::span<const double> deviation) {
  if (std::ssize(mean) != images.shape().back() || mean.size() != deviation.size()) {
    refuse("model.pixel_mean and model.pixel_deviation must each have a number for each of the {} channels",
           images.shape().back());
  }
  ops::NormalizeImages op{.dtype = scope.precision()};
  std::ranges::copy(mean, op.mean.begin());
  std::ranges::copy(deviation, op.deviation.begin());
  return scope.emit(op, images);
}

Value linear(const Scope& scope, Value x, const Linear& options) {
  const std::vector<AdaptedPart> adapted = adapted_parts(scope, options);
  Parameter matrix{.shape = {options.outputs, x.shape().back()}, .init = options.init, .traits = options.traits};
  matrix.traits.has_adapters = !adapted.empty();
  matrix.may_be_quantized = scope.builder().is_in_block;
  const Value weight = parameter(scope / "weight", matrix);
  const Parameter biases{.role = Role::kBias, .shape = {options.outputs}, .traits = options.traits};
  const Value bias = options.bias ? parameter(scope / "bias", biases) : Value{};
  Value y = scope.emit(ops::Linear{}, x, weight, bias);
  for (const AdaptedPart& part : adapted) y = add_low_rank(scope, part, x, y);
  return y;
}

Value convolution(const Scope& scope, Value x, const Convolution& options) {
  const Shape shape{options.channels, options.kernel, options.kernel, x.shape().back()};
  const auto fan_out = static_cast<double>(shape.rows());
  const Value weight = parameter(scope / "weight", {Role::kWeight, shape, Init::normal(std::sqrt(2 / fan_out))});
  return scope.emit(ops::Convolution{{options.kernel, options.stride, options.kernel / 2}}, x, weight);
}

Value batch_norm(const Scope& scope, Value x, const BatchNorm& options) {
  const Shape shape{x.shape().back()};
  const bool relu = options.activation == Activation::kRelu;
  const Value gain = parameter(scope / "gain", {Role::kGain, shape, options.gain});
  const Value bias = parameter(scope / "bias", {Role::kBias, shape, Init::zeros()});
  const auto statistic = [&](const std::string& name, Init init) {
    return &scope.builder().states.declare(
        {.name = (scope / name).path(), .kind = StateKind::kStatistic, .type = f32(shape), .init = init});
  };
  const State* running_mean = statistic("running_mean", Init::zeros());
  const State* running_variance = statistic("running_variance", Init::ones());

  const auto is_frozen = [&](const char* name) { return !scope.builder().policy.trains((scope / name).path()); };
  const NormGroup& group = scope.builder().norm_group;
  if (!scope.training() || group.frozen || (is_frozen("gain") && is_frozen("bias"))) {
    const auto read = [&](const State& state) {
      return scope.read(scope.training() ? state : scope.builder().states.evaluated(state.name));
    };
    const Value mean = read(*running_mean);
    const Value variance = read(*running_variance);
    return scope.emit(ops::BatchNormInference{.relu = relu}, x, gain, bias, mean, variance, options.residual);
  }

  // With one pixel an image, one image has no variance, and the output would be the bias alone.
  if (x.shape().rows() == x.shape()[0] && scope.builder().needs_two_rows.empty()) {
    scope.builder().needs_two_rows = scope.path();
  }
  const auto outputs =
      group.ranks > 1 ? normalize_over_ranks(scope, x, gain, bias, options.residual, relu)
                      : scope.emit_all(ops::BatchNorm{.relu = relu}, x, gain, bias, real_rows(scope), options.residual);
  const auto move_averages = [=](const Scope& update, Value moments, Value control) {
    const Value mean = update.read(*running_mean);
    const Value variance = update.read(*running_variance);
    update.emit(ops::RunningAverage{}, mean, variance, moments, control);
  };
  scope.builder().step_sums.push_back({(scope / "moments").path(), outputs[ops::BatchNorm::kMoments], move_averages});
  return outputs[ops::BatchNorm::kY];
}

Value layer_norm(const Scope& scope, Value x, double epsilon) {
  const Value gain = parameter(scope / "gain", {Role::kGain, {x.shape().back()}, Init::ones()});
  const Value bias = parameter(scope / "bias", {Role::kBias, {x.shape().back()}, Init::zeros()});
  return scope.emit(ops::LayerNorm{static_cast<float>(epsilon)}, x, gain, bias);
}

Value rms_norm(const Scope& scope, Value x, double epsilon) {
  const Value gain = parameter(scope / "gain", {Role::kGain, {x.shape().back()}, Init::ones()});
  return scope.emit(ops::LayerNorm{.epsilon = static_cast<float>(epsilon), .centres = false}, x, gain);
}

Value gainless_rms_norm(const Scope& scope, Value x, double epsilon) {
  const Value ones = scope.emit(ops::Fill{{x.shape().back()}, 1});
  return scope.emit(ops::LayerNorm{.epsilon = static_cast<float>(epsilon), .centres = false}, x, ones);
}

Value dropout(const Scope& scope, Value x, double rate, int64_t first_token) {
  if (!scope.training() || rate == 0) return x;
  const ops::Dropout op{static_cast<float>(rate), scope.random(), first_token * x.shape().back()};
  return scope.emit(op, x, stream_positions(scope, x.shape()[0]));
}

Value add_branch(const Scope& scope, Value residual, Value branch, double rate, Activation activation) {
  const bool relu = activation == Activation::kRelu;
  if ((!scope.training() || rate == 0) && !relu) return scope.emit(ops::Add{}, residual, branch);
  const Scope at = scope / "drop_path";
  const Value factors = dropout(at, at.emit(ops::Fill{{branch.shape()[0], 1}, 1}), rate);
  return scope.emit(ops::ScaleSamples{relu}, branch, factors, residual);
}

Value to_unit_rms(const Scope& scope, Value x, int64_t length, double epsilon) {
  const Value runs = scope.emit(ops::Reshape{{x.shape().elements() / length, length}}, x);
  return scope.emit(ops::Reshape{x.shape()}, gainless_rms_norm(scope, runs, epsilon));
}

}  // namespace lockstep::nn
