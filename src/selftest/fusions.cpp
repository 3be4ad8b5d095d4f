// Cases that run as compile/fusions.h rewrites them. Their references are those of the plain ops.

#include "lockstep/ops/all.h"
#include "selftest/families.h"

namespace lockstep::selftest {
namespace {

using ops::BatchNorm, ops::Convolution, ops::Linear;

/// Far from zero on either side, so that no rounding can change what a ReLU lets through.
double far_from_zero(int64_t /*index*/, double z) { return z + std::copysign(12, z); }

/// `filler` in the first `real` samples of a tensor, and zeros in the others.
Filler padded(const Shape& shape, int64_t real, const Filler& filler) {
  return [=, end = shape.elements() / shape[0] * real](int64_t index, double z) {
    return index < end ? filler(index, z) : 0;
  };
}

struct NormInputs {
  Value rows;
  Value residual;
  bool relu = false;
  Filler bias = normal();
};

std::vector<Value> add_norm(Example& example, const std::string& name, const Value& x, const NormInputs& in) {
  const Value gain = example.variable(name + "_gain", f32({x.shape().back()}), cycle({1, -0.75, 1.25}));
  const Value bias = example.variable(name + "_bias", f32({x.shape().back()}), in.bias);
  return example.emit_all(Op(BatchNorm{.relu = in.relu}), {x, gain, bias, in.rows, in.residual});
}

/// The end of a bottleneck block. A first batch norm, whose own parameters are constant, gives it its input.
struct GramCase {
  Shape shape;
  int64_t channels;
  int64_t real_rows = shape[0];
  int stride = 1;
  bool has_residual = true;
  double mean = 0.5;

  void operator()(Example& example) const {
    example.rewrite_with({.fusions = true});
    const int64_t width = shape.back();
    const Value rows = example.input("rows", i32({1}), cycle({static_cast<double>(real_rows)}));
    const Value source = example.variable("x", example.working(shape));
    const Value ones = example.input("ones", f32({width}), cycle({1}));
    const Value x =
        example.emit(Op(BatchNorm{}), {source, ones, example.input("mean", f32({width}), cycle({mean})), rows});
    const Value weight = example.variable("weight", example.working({channels, 1, 1, width}), normal(0, 0.3));
    const Value y = example.emit(Op(Convolution{{1, stride}}), {x, weight});
    const Value residual = has_residual ? example.variable("residual", y.type, far_from_zero) : Value{};
    const std::vector<Value> outputs = add_norm(example, "norm", y, {rows, residual, has_residual});
    example.seed("y", outputs[BatchNorm::kY], normal(0.5));
    example.output("moments", outputs[BatchNorm::kMoments]);
  }
};

auto stem_convolution_case(const Shape& images, int size) {
  return [=](Example& example) {
    example.rewrite_with({.fusions = true});
    const Value x = example.input("x", example.working(images));
    const Value weight = example.variable("weight", example.working({8, size, size, images.back()}), normal(0, 0.1));
    example.seed("y", example.emit(Op(Convolution{{size, 2, size / 2}}), {x, weight}));
  };
}

auto stem_pooling_case(const Shape& shape, int64_t real_rows) {
  return [=](Example& example) {
    example.rewrite_with({.fusions = true});
    const Value x = example.variable("x", example.working(shape), normal(0.5));
    const Value rows = example.input("rows", i32({1}), cycle({static_cast<double>(real_rows)}));
    const std::vector<Value> norm = add_norm(example, "norm", x, {.rows = rows, .relu = true});
    const Value y = example.emit(Op(ops::MaxPool{{3, 2, 1}}), {norm[BatchNorm::kY]});
    example.seed("y", y, padded(y.shape(), real_rows, normal()));
    example.output("moments", norm[BatchNorm::kMoments]);
  };
}

Value add_layer(Example& example, const std::string& name, const Value& x, int64_t outputs) {
  const int64_t width = x.shape().back();
  const Value weight = example.variable(name, example.working({outputs, width}), normal(0, 1 / std::sqrt(width)));
  return example.emit(Op(Linear{}), {x, weight, example.variable(name + "_bias", f32({outputs}))});
}

/// A layer norm. With `after_a_layer`, it follows a linear layer and has a bypass, as in a residual stream.
auto norm_case(const Shape& shape, bool centres, bool after_a_layer) {
  return [=](Example& example) {
    example.rewrite_with({.fusions = true});
    Value x = example.variable("x", example.working(after_a_layer ? shape.with_back(8) : shape), normal(0.5));
    if (after_a_layer) x = add_layer(example, "weight", x, shape.back());
    const Value gain = example.variable("gain", f32({shape.back()}));
    const Value bias = centres ? example.variable("bias", f32({shape.back()})) : Value{};
    example.seed("y", example.emit(Op(ops::LayerNorm{.centres = centres}), {x, gain, bias}));
    if (after_a_layer) add_bypass(example, x);
  };
}

auto gelu_case(const Shape& shape, int64_t outputs) {
  return [=](Example& example) {
    example.rewrite_with({.fusions = true});
    const Value x = example.variable("x", example.working(shape));
    example.seed("y", example.emit(Op(ops::Gelu{}), {add_layer(example, "weight", x, outputs)}));
  };
}

auto loss_case(const Shape& shape, const ops::CrossEntropy& op) {
  return [=](Example& example) {
    example.rewrite_with({.fusions = true});
    const Value logits = example.variable("logits", example.working(shape), normal(0, 3));
    const Filler some_labels = [label = integers_below(op.classes)](int64_t row, double z) {
      return row % 3 == 1 ? -1 : label(row, z);
    };
    const std::vector<Value> outputs =
        example.emit_all(Op(op), {logits, example.input("labels", i32(shape.without_back()), some_labels)});
    example.seed("loss", example.emit(Op(ops::SumRows{}), {outputs[ops::CrossEntropy::kLoss]}), above(0.5));
    example.output("count", outputs[ops::CrossEntropy::kCount]);
    example.output("correct", outputs[ops::CrossEntropy::kCorrect]);
  };
}

}  // namespace

void add_fusions(Table& table) {
  // In 16 bits the first norm's output, the folded weight and the gated gradient are rounded, and on a card the shifts.
  constexpr Tolerance kOfGram{.inner_roundings = 3, .cuda_roundings = 2};
  table.add("fusions/gram_norm", GramCase{{2, 16, 17, 8}, 16}, kOfGram);
  table.add("fusions/gram_norm_padded", GramCase{.shape = {4, 9, 10, 3}, .channels = 11, .real_rows = 3}, kOfGram);
  table.add("fusions/gram_norm_shortcut",
            GramCase{.shape = {3, 17, 19, 4}, .channels = 8, .real_rows = 2, .stride = 2, .has_residual = false},
            kOfGram);
  // With a mean of 5 deviations, the input is rounded 4 times as coarsely, and x'x is 26 times the covariance.
  table.add("fusions/gram_norm_large_mean", GramCase{.shape = {2, 12, 11, 4}, .channels = 8, .mean = 5},
            {.arithmetic = 1e-4, .inner_roundings = 6, .cuda_roundings = 4});

  table.add("fusions/stem_convolution", stem_convolution_case({2, 12, 16, 3}, 7), {.cuda_roundings = 1});
  table.add("fusions/stem_convolution_odd", stem_convolution_case({1, 9, 7, 1}, 3), {.cuda_roundings = 1});
  table.add("fusions/stem_pooling", stem_pooling_case({2, 8, 10, 16}, 2), {.inner_roundings = 1});
  table.add("fusions/stem_pooling_padded", stem_pooling_case({3, 7, 5, 11}, 2), {.inner_roundings = 1});

  constexpr Tolerance kAfterALayer{.inner_roundings = 2, .cuda_roundings = 2};
  table.add("fusions/layer_norm", norm_case({37, 328}, /*centres=*/true, /*after_a_layer=*/false));
  table.add("fusions/rms_norm", norm_case({2, 3, 1024}, /*centres=*/false, /*after_a_layer=*/false));
  table.add("fusions/layer_norm_in_a_stream", norm_case({3, 23, 40}, /*centres=*/true, /*after_a_layer=*/true),
            kAfterALayer);
  table.add("fusions/gelu", gelu_case({3, 23, 16}, 40), kAfterALayer);
  table.add("fusions/gelu_odd", gelu_case({133, 5}, 37), kAfterALayer);
  table.add("fusions/loss", loss_case({3, 5, 24}, {.classes = 21, .smoothing = 0.1F}));
  table.add("fusions/loss_vocabulary", loss_case({3, 9001}, {.classes = 9001}));

  table.restrict_to(ops::FoldNorm::kName, "fusions/gram_norm");
  table.restrict_to(ops::SpaceToDepth::kName, "fusions/stem_convolution");
  table.restrict_to(ops::NormPool::kName, "fusions/stem_pooling");
  table.restrict_to(ops::LayerNormGrad::kName, "fusions/layer_norm");
  table.restrict_to(ops::GeluGrad::kName, "fusions/gelu");
}

}  // namespace lockstep::selftest
