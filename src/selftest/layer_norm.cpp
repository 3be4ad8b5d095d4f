#include "lockstep/ops/layer_norm.h"

#include "selftest/families.h"

namespace lockstep::selftest {
namespace {

using ops::LayerNorm;

void layer_norm(Call& call) {
  const int64_t width = call.shape(LayerNorm::kX).back();
  const auto count = static_cast<double>(width);
  for (int64_t row = 0; row < call.shape(LayerNorm::kX).rows(); ++row) {
    const Real* x = &call.in[LayerNorm::kX][row * width];
    Real mean;
    for (int64_t i = 0; i < width && call.op<LayerNorm>().centres; ++i) mean += x[i] / count;
    Real variance;
    for (int64_t i = 0; i < width; ++i) variance += (x[i] - mean) * (x[i] - mean) / count;
    const Real deviation = sqrt(variance + call.op<LayerNorm>().epsilon);
    for (int64_t i = 0; i < width; ++i) {
      call.out[LayerNorm::kY][row * width + i] = (x[i] - mean) / deviation * call.in[LayerNorm::kGain][i] +
                                                 (call.has(LayerNorm::kBias) ? call.in[LayerNorm::kBias][i] : 0);
    }
    call.out[LayerNorm::kStatistics][2 * row] = mean;
    call.out[LayerNorm::kStatistics][2 * row + 1] = 1 / deviation;
  }
}

struct LayerNormCase {
  Shape shape;
  double mean = 0.5;
  bool bypass = false;
  float epsilon = 1e-5F;
  bool rms = false;

  void operator()(Example& example) const {
    const Value x = example.variable("x", example.working(shape), normal(mean));
    const Value gain = example.variable("gain", f32({shape.back()}));
    const Value bias = rms ? Value{} : example.variable("bias", f32({shape.back()}));
    const std::vector<Value> outputs = example.emit_all(Op(LayerNorm{epsilon, !rms}), {x, gain, bias});
    example.seed("y", outputs[LayerNorm::kY]);
    example.output("statistics", outputs[LayerNorm::kStatistics]);
    if (bypass) add_bypass(example, x);
  }
};

}  // namespace

void add_layer_norm(Table& table) {
  table.define(LayerNorm::kName, layer_norm);

  // The op's own share of dx cancels to zero, so the bypass gives dx its scale.
  table.add("layer_norm/one_column", LayerNormCase{.shape = {5, 1}, .bypass = true, .epsilon = 0.1F});
  table.add("layer_norm/one_row", LayerNormCase{.shape = {1, 37}, .epsilon = 0.1F});
  table.add("layer_norm/tall", LayerNormCase{{3, 901, 13}});
  table.add("layer_norm/wide", LayerNormCase{{71, 531}});
  table.add("layer_norm/residual", LayerNormCase{.shape = {2, 9, 67}, .bypass = true});
  table.add("layer_norm/aligned", LayerNormCase{.shape = {37, 1096}, .bypass = true});
  table.add("layer_norm/rms", LayerNormCase{.shape = {3, 11, 67}, .epsilon = 0.1F, .rms = true});
  table.add("layer_norm/rms_aligned", LayerNormCase{.shape = {9, 576}, .bypass = true, .rms = true});
  // Summing a row in f32 leaves its mean off by a few times 100 * 2^-24 deviations.
  table.add("layer_norm/large_mean", LayerNormCase{.shape = {7, 83}, .mean = 100}, {.arithmetic = 2e-5});
}

}  // namespace lockstep::selftest
