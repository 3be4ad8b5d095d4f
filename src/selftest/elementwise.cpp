#include "lockstep/ops/elementwise.h"

#include <numbers>

#include "lockstep/ops/views.h"
#include "selftest/families.h"

namespace lockstep::selftest {
namespace {

using ops::Add, ops::Dropout, ops::Fill, ops::Gelu, ops::NormalizeImages, ops::Reshape;

void fill(Call& call) {
  for (Real& y : call.out[Fill::kY]) y = call.op<Fill>().value;
}

void reshape(Call& call) { call.out[Reshape::kY] = call.in[Reshape::kX]; }

void add_terms(Call& call) {
  Reals& y = call.out[Add::kY];
  for (std::size_t i = 0; i < y.size(); ++i) y[i] = call.in[Add::kLeft][i] + call.in[Add::kRight][i];
}

void gelu(Call& call) {
  Reals& y = call.out[Gelu::kY];
  for (std::size_t i = 0; i < y.size(); ++i) {
    const Real x = call.in[Gelu::kX][i];
    y[i] = call.op<Gelu>().exact ? x / 2 * (1 + erf(x / std::numbers::sqrt2))
                                 : x / 2 * (1 + tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
  }
}

void swiglu(Call& call) {
  const int64_t width = call.shape(ops::SwiGlu::kX).back() / 2;
  Reals& y = call.out[ops::SwiGlu::kY];
  for (int64_t i = 0; i < std::ssize(y); ++i) {
    const Real* gate = &call.in[ops::SwiGlu::kX][i / width * 2 * width + i % width];
    const Real x = *gate;
    const Real inner =
        call.op<ops::SwiGlu>().with_gelu ? std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x) : x / 2;
    y[i] = x * (1 + tanh(inner)) / 2 * gate[width];
  }
}

void squared_relu(Call& call) {
  Reals& y = call.out[ops::SquaredRelu::kY];
  for (std::size_t i = 0; i < y.size(); ++i) {
    const Real x = call.in[ops::SquaredRelu::kX][i];
    if (x.value > 0) y[i] = x * x;
  }
}

void soft_cap(Call& call) {
  const double cap = call.op<ops::SoftCap>().cap;
  Reals& y = call.out[ops::SoftCap::kY];
  for (std::size_t i = 0; i < y.size(); ++i) y[i] = cap * tanh(call.in[ops::SoftCap::kX][i] / cap);
}

void dropout(Call& call) {
  const auto& op = call.op<Dropout>();
  Reals& y = call.out[Dropout::kY];
  const int64_t sample_size = std::ssize(y) / call.shape(Dropout::kX)[0];
  for (int64_t i = 0; i < std::ssize(y); ++i) {
    const int64_t element = op.first + i % sample_size;
    const RandomBits bits = op.random.draw(call.integer(Dropout::kPositions, i / sample_size), element / 8);
    const std::uint32_t word = bits.word[element % 8 / 2];
    const std::uint32_t number = element % 2 == 0 ? word % 65536 : word / 65536;
    if (number >= std::floor(op.rate * 65536.0)) y[i] = call.in[Dropout::kX][i] / (1.0 - op.rate);
  }
}

void normalize_images(Call& call) {
  const auto& op = call.op<NormalizeImages>();
  Reals& y = call.out[NormalizeImages::kY];
  for (int64_t i = 0; i < std::ssize(y); ++i) {
    const int64_t channel = i % call.shape(NormalizeImages::kImages).back();
    y[i] = (call.in[NormalizeImages::kImages][i] / 255 - op.mean[channel]) / op.deviation[channel];
  }
}

auto fill_case(const Shape& shape) {
  return [=](Example& example) { example.output("y", example.emit(Op(Fill{shape, -1.5F}))); };
}

auto add_case(const Shape& shape) {
  return [=](Example& example) {
    const Value left = example.variable("left", example.working(shape));
    const Value right = example.variable("right", example.working(shape));
    example.seed("y", example.emit(Op(Add{}), {left, right}));
  };
}

auto gelu_case(const Shape& shape, const Filler& filler, Gelu op = {}) {
  return [=](Example& example) {
    const Value x = example.variable("x", example.working(shape), filler);
    example.seed("y", example.emit(Op(op), {x}));
  };
}

/// For an op with one input and one output.
auto function_case(const Op& op, const Shape& shape, const Filler& filler) {
  return [=](Example& example) {
    example.seed("y", example.emit(op, {example.variable("x", example.working(shape), filler)}));
  };
}

auto swiglu_case(const Shape& shape, const Filler& filler) { return function_case(Op(ops::SwiGlu{}), shape, filler); }

/// With no backward pass to keep x for, the kernel may overwrite it.
auto forward_case(const Op& op) {
  return [=](Example& example) {
    example.output("y", example.emit(op, {example.input("x", example.working({5, 77}))}));
  };
}

auto dropout_case(const Shape& shape, float rate, bool residual = false, int64_t first = 0) {
  return [=](Example& example) {
    const Value x = example.variable("x", example.working(shape));
    const Value positions = example.input("positions", i64({shape[0]}), cycle({7, 0, 0x1p40 + 7}));
    const Value addend = residual ? example.variable("addend", x.type) : Value{};
    const Value y = example.emit(Op(Dropout{rate, random_stream(1, "dropout"), first}), {x, positions});
    example.seed("y", residual ? example.emit(Op(Add{}), {addend, y}) : y);
    if (residual) add_bypass(example, x);
  };
}

auto images_case(const Shape& shape) {
  return [=](Example& example) {
    const Value images = example.input("images", {DType::kU8, shape}, integers_below(256));
    const NormalizeImages op{example.precision(), {0.485F, 0.456F, 0.406F, 0.1F}, {0.229F, 0.224F, 0.225F, 0.5F}};
    example.output("y", example.emit(Op(op), {images}));
  };
}

}  // namespace

void add_elementwise(Table& table) {
  table.define(Fill::kName, fill);
  table.define(Reshape::kName, reshape);
  table.define(Add::kName, add_terms);
  table.define(Gelu::kName, gelu);
  table.define(ops::SwiGlu::kName, swiglu);
  table.define(ops::SquaredRelu::kName, squared_relu);
  table.define(ops::SoftCap::kName, soft_cap);
  table.define(Dropout::kName, dropout);
  table.define(NormalizeImages::kName, normalize_images);

  table.add("fill/one", fill_case({1}));
  table.add("fill/large", fill_case({3, 11003}));
  table.add("fill/aligned", fill_case({3, 3080}));
  table.add("add/one", add_case({1}));
  table.add("add/large", add_case({3, 11003}));
  table.add("add/aligned", add_case({3, 3080}));
  table.add("gelu/small", gelu_case({3, 7}, normal()));
  table.add("gelu/large", gelu_case({3, 11003}, normal(0, 2)));
  table.add("gelu/saturated", gelu_case({21}, cycle({-1e4, -100, -12, -9.5, -5, 0, 1e-20, 5, 9.5, 12, 100})));
  table.add("gelu/aligned", gelu_case({3, 3080}, normal(0, 2)));
  table.add("gelu/exact", gelu_case({3, 1103}, normal(0, 2), {.exact = true}));
  table.add("gelu/exact_aligned", gelu_case({3, 1080}, normal(), {.exact = true}));
  table.add("gelu/exact_saturated", gelu_case({13}, cycle({-1e4, -14, -9.5, 0, 1e-20, 5, 14}), {.exact = true}));
  table.add("gelu/forward_only", forward_case(Op(Gelu{})));
  const Op squared(ops::SquaredRelu{});
  table.add("squared_relu/large", function_case(squared, {3, 6007}, normal(0, 2)));
  table.add("squared_relu/aligned", function_case(squared, {3, 1080}, normal()));
  table.add("squared_relu/forward_only", forward_case(squared));
  const Op capped(ops::SoftCap{15});
  table.add("soft_cap/large", function_case(capped, {3, 6007}, normal(0, 10)));
  table.add("soft_cap/aligned_near_zero", function_case(capped, {3, 1080}, normal(0, 1e-3)));
  table.add("soft_cap/saturated", function_case(capped, {9}, cycle({-1e5, -700, -40, -3, 0, 2.9, 40, 700, 1e5})));
  table.add("soft_cap/forward_only", forward_case(capped));
  table.add("swiglu/one", swiglu_case({2}, normal()));
  table.add("swiglu/large", swiglu_case({3, 19, 2 * 301}, normal(0, 2)));
  table.add("swiglu/gelu", function_case(Op(ops::SwiGlu{.with_gelu = true}), {3, 2 * 301}, normal(0, 2)));
  table.add("swiglu/aligned_gelu", function_case(Op(ops::SwiGlu{.with_gelu = true}), {5, 2 * 136}, normal(0, 2)));
  table.add("swiglu/aligned", swiglu_case({37, 2 * 136}, normal(0, 2)));
  table.add("swiglu/saturated", swiglu_case({14}, cycle({-1e3, -100, -12, 0, 1e-20, 12, 100, 1, 1, 1, 1, 1, 1, 1})));
  table.add("dropout/small", dropout_case({3, 13}, 0.5F));
  table.add("dropout/large", dropout_case({3, 11, 1003}, 0.1F));
  table.add("dropout/rate_0", dropout_case({2, 37}, 0));
  table.add("dropout/residual", dropout_case({3, 7, 83}, 0.3F, /*residual=*/true));
  table.add("dropout/aligned", dropout_case({3, 35, 88}, 0.3F, /*residual=*/true));
  table.add("dropout/part", dropout_case({2, 5, 24}, 0.3F, /*residual=*/false, /*first=*/1000));
  table.add("dropout/half_draws", dropout_case({3, 5, 12}, 0.3F));
  table.add("normalize_images/aligned", images_case({2, 40, 37, 3}));
  table.add("normalize_images/gray", images_case({2, 5, 7, 1}));
  table.add("normalize_images/rgb", images_case({3, 61, 67, 3}));
  table.add("normalize_images/rgba", images_case({1, 3, 3, 4}));
}

}  // namespace lockstep::selftest
