#include <algorithm>

#include "lockstep/ops/all.h"
#include "selftest/families.h"

namespace lockstep::selftest {
namespace {

using ops::Linear, ops::ToFp8;

/// The OCP's definitions of the two formats.
struct Fp8Format {
  explicit Fp8Format(DType dtype)
      : fraction_bits(dtype == DType::kE4M3 ? 3 : 2),
        least_exponent(dtype == DType::kE4M3 ? -6 : -14),
        largest(dtype == DType::kE4M3 ? 448 : 57344) {}

  double nearest(double value) const {
    const double step = std::exp2(std::max(std::ilogb(value), least_exponent) - fraction_bits);
    return std::clamp(std::nearbyint(value / step) * step, -largest, largest);
  }

  int fraction_bits;
  int least_exponent;
  double largest;
};

void peak(Call& call) { call.out[ops::Peak::kLargest][0] = largest_magnitude(call.in[ops::Peak::kX]); }

void to_fp8(Call& call) {
  const auto& op = call.op<ToFp8>();
  const Fp8Format format(op.dtype);
  const double scale = std::exp2(std::ceil(std::log2(call.in[ToFp8::kLargest][0].value / format.largest)));
  call.out[ToFp8::kScale][0] = scale;
  const Shape& shape = call.shape(ToFp8::kX);
  for (int64_t at = 0; at < shape.elements(); ++at) {
    const double rounded = format.nearest(call.in[ToFp8::kX][at].value / scale);
    if (op.plain) call.out[ToFp8::kPlain][at] = rounded;
    if (op.transposed) call.out[ToFp8::kTransposed][at % shape.back() * shape.rows() + at / shape.back()] = rounded;
  }
}

/// The values span many powers of two, so that some become subnormal or zero.
auto rounding_case(const Shape& shape, const ToFp8& op) {
  return [=](Example& example) {
    const Value x = example.input("x", example.working(shape),
                                  [](int64_t index, double z) { return z * std::exp2(-(index % 23)); });
    const std::vector<Value> outputs = example.emit_all(Op(op), {x, example.emit(Op(ops::Peak{}), {x})});
    if (op.plain) example.output("plain", outputs[ToFp8::kPlain]);
    if (op.transposed) example.output("transposed", outputs[ToFp8::kTransposed]);
    example.output("scale", outputs[ToFp8::kScale]);
  };
}

auto peak_case(const Op& op, const Shape& shape) {
  return [=](Example& example) {
    std::vector inputs{example.input("x", example.working(shape))};
    if (is_one_of<ops::LayerNorm>(op)) inputs.push_back(example.input("gain", f32({shape.back()})));
    example.output("peak", example.emit_all(op, inputs).back());
  };
}

/// Multiples of `unit` from -7 to 7, which both formats hold exactly.
Filler exact_in_fp8(double unit) {
  return [=](int64_t index, double z) { return (integers_below(15)(index, z) - 7) * unit; };
}

void use_fp8(Example& example, bool fusions) {
  example.rewrite_with({.fusions = fusions, .in_fp8 = [](const std::string& /*path*/) { return true; }});
}

/// Nothing is lost in rounding these factors, so the three products must match a plain layer's.
auto exact_case(const Shape& shape, int64_t outputs, bool has_residual) {
  return [=](Example& example) {
    use_fp8(example, /*fusions=*/false);
    const Value x = example.variable("x", example.working(shape), exact_in_fp8(0x1p-2));
    const Value weight = example.variable("weight", example.working({outputs, shape.back()}), exact_in_fp8(0x1p-5));
    const Value residual =
        has_residual ? example.variable("residual", example.working(shape.with_back(outputs))) : Value{};
    Value y =
        example.emit(Op(Linear{}), {x, weight, has_residual ? example.variable("bias", f32({outputs})) : Value{}});
    if (has_residual) y = example.emit(Op(ops::Add{}), {y, residual});
    example.seed("y", y, exact_in_fp8(0x1p-9));
    if (has_residual) add_bypass(example, x);
  };
}

/// The gradients' kernels give the peaks. A peak that is too small clips the largest gradients.
auto gradient_peak_case(const Op& op, bool fusions) {
  return [=](Example& example) {
    use_fp8(example, fusions);
    const Value x = example.input("x", example.working({16, 64}), exact_in_fp8(0x1p-2));
    const Value weight = example.variable("weight", example.working({64, 64}), exact_in_fp8(0x1p-5));
    std::vector inputs{example.emit(Op(Linear{}), {x, weight})};
    if (is_one_of<ops::LayerNorm>(op)) inputs.push_back(example.variable("gain", f32({64})));
    example.seed("y", example.emit(op, inputs));
  };
}

}  // namespace

void add_fp8(Table& table) {
  table.define(ops::Peak::kName, peak);
  table.define(ToFp8::kName, to_fp8);

  table.add("fp8/round_e4m3", rounding_case({5, 16, 144}, {.plain = true, .transposed = true}), {.arithmetic = 0});
  table.add("fp8/round_e5m2", rounding_case({16, 80}, {.dtype = DType::kE5M2, .transposed = true}), {.arithmetic = 0});
  table.add("fp8/peak", peak_case(Op(ops::Peak{}), {33013}), {.arithmetic = 0});
  table.add("fp8/peak_of_norm", peak_case(Op(ops::LayerNorm{.takes_peak = true}), {19, 67}), {.inner_roundings = 1});
  table.add("fp8/peak_of_gelu", peak_case(Op(ops::Gelu{.takes_peak = true}), {9, 1096}), {.inner_roundings = 1});
  table.add("fp8/peak_of_swiglu", peak_case(Op(ops::SwiGlu{.takes_peak = true}), {9, 74}), {.inner_roundings = 1});

  const auto add_product = [&](const char* name, std::function<void(Example&)> build, Tolerance tolerance) {
    table.cases.push_back({.name = name, .build = std::move(build), .tolerance = tolerance, .multiplies_in_fp8 = true});
  };
  add_product("fp8/linear", exact_case({16, 64}, 80, /*has_residual=*/false), {.cuda_roundings = 1});
  add_product("fp8/linear_residual", exact_case({2, 8, 80}, 64, /*has_residual=*/true), {.cuda_roundings = 2});
  // E5M2 rounds a gradient by up to 2^-3 of itself.
  constexpr Tolerance kOfE5M2{.arithmetic = 0x1p-3};
  add_product("fp8/gelu", gradient_peak_case(Op(ops::Gelu{}), /*fusions=*/false), kOfE5M2);
  add_product("fp8/swiglu", gradient_peak_case(Op(ops::SwiGlu{}), /*fusions=*/false), kOfE5M2);
  add_product("fp8/norm", gradient_peak_case(Op(ops::LayerNorm{}), /*fusions=*/false), kOfE5M2);
  add_product("fp8/norm_in_one_pass", gradient_peak_case(Op(ops::LayerNorm{}), /*fusions=*/true), kOfE5M2);
  table.restrict_to(ops::Fp8Product::kName, "fp8/");
}

}  // namespace lockstep::selftest
