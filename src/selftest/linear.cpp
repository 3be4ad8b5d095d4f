#include "lockstep/ops/linear.h"

#include "lockstep/ops/decoding.h"
#include "lockstep/ops/elementwise.h"
#include "selftest/families.h"

namespace lockstep::selftest {
namespace {

using ops::Linear;

void linear(Call& call) {
  const int64_t outputs = call.shape(Linear::kWeight)[0];
  const int64_t inputs = call.shape(Linear::kWeight)[1];
  for (int64_t row = 0; row < call.shape(Linear::kX).rows(); ++row) {
    for (int64_t out = 0; out < outputs; ++out) {
      Real sum = call.has(Linear::kBias) ? call.in[Linear::kBias][out] : 0;
      for (int64_t in = 0; in < inputs; ++in) {
        sum += call.in[Linear::kX][row * inputs + in] * call.in[Linear::kWeight][out * inputs + in];
      }
      call.out[Linear::kY][row * outputs + out] = sum;
    }
  }
}

struct LinearCase {
  Shape x;
  int64_t outputs;
  bool bias = true;
  bool residual = false;

  void operator()(Example& example) const {
    const double deviation = 1 / std::sqrt(static_cast<double>(x.back()));
    const Value input = example.variable("x", example.working(x));
    const Value weight = example.variable("weight", example.working({outputs, x.back()}), normal(0, deviation));
    const Value offsets = bias ? example.variable("bias", f32({outputs})) : Value{};
    const Value addend = residual ? example.variable("addend", example.working(x.with_back(outputs))) : Value{};
    const Value y = example.emit(Op(Linear{}), {input, weight, offsets});
    example.seed("y", residual ? example.emit(Op(ops::Add{}), {y, addend}) : y);
    if (residual) add_bypass(example, input);
  }
};

/// The second product's gradient of the weight is added to the first one's.
void shared_weight_case(Example& example) {
  const Value weight = example.variable("weight", example.working({19, 24}), normal(0, 0.2));
  for (const std::string name : {"first", "second"}) {
    example.seed(name, example.emit(Op(Linear{}), {example.input(name + "_x", example.working({7, 24})), weight}));
  }
}

void bypassed_weight_case(Example& example) {
  const Value weight = example.variable("weight", f32({5, 9}));
  add_bypass(example, weight);
  example.seed("y", example.emit(Op(Linear{}), {example.input("x", f32({3, 9})), weight}));
}

auto by_rows_case(const Shape& x, int64_t outputs, bool bias, bool residual) {
  return [=](Example& example) {
    const Value input = example.input("x", example.working(x));
    const Value weight = example.input("weight", example.working({outputs, x.back()}), normal(0, 0.1));
    const Value offsets = bias ? example.input("bias", f32({outputs})) : Value{};
    const Value addend = residual ? example.input("addend", example.working(x.with_back(outputs))) : Value{};
    example.output("y", example.emit(Op(ops::LinearByRows{}), {input, weight, offsets, addend}));
  };
}

/// cuBLASLt takes the bias in bf16, and may round the product before it adds the bias.
void add_linear_case(Table& table, const char* name, const LinearCase& linear) {
  table.add(name, linear, {.cuda_roundings = linear.bias ? 2 : 0});
}

}  // namespace

void add_linear(Table& table) {
  table.define(Linear::kName, linear);
  table.define(ops::LinearByRows::kName, linear);

  add_linear_case(table, "linear/one_element", {{1, 1}, 1});
  add_linear_case(table, "linear/one_row", {{1, 37}, 19});
  add_linear_case(table, "linear/one_input", {{13, 1}, 7});
  add_linear_case(table, "linear/one_output", {{13, 7}, 1});
  add_linear_case(table, "linear/no_bias", {.x = {3, 5, 33}, .outputs = 17, .bias = false});
  add_linear_case(table, "linear/aligned", {{64, 64}, 128});
  add_linear_case(table, "linear/deep", {{5, 2051}, 9});
  add_linear_case(table, "linear/tall", {{4099, 3}, 11});
  add_linear_case(table, "linear/wide", {{133, 5}, 531});
  add_linear_case(table, "linear/deep_and_wide", {{7, 500}, 490});
  add_linear_case(table, "linear/residual", {.x = {2, 35, 67}, .outputs = 45, .residual = true});
  add_linear_case(table, "linear/residual_no_bias", {.x = {32, 48}, .outputs = 64, .bias = false, .residual = true});
  add_linear_case(table, "linear/residual_aligned", {.x = {3, 24, 40}, .outputs = 72, .residual = true});
  add_linear_case(table, "linear/residual_deep", {.x = {5, 2051}, .outputs = 19, .residual = true});
  add_linear_case(table, "linear/residual_one_row", {.x = {1, 21}, .outputs = 21, .residual = true});
  table.add("linear/shared_weight", shared_weight_case);
  table.add("linear/bypassed_weight", bypassed_weight_case);
  table.add("linear_by_rows/one_row", by_rows_case({1, 1, 37}, 19, /*bias=*/true, /*residual=*/false));
  table.add("linear_by_rows/seven_rows", by_rows_case({1, 7, 211}, 6, /*bias=*/true, /*residual=*/true));
  table.add("linear_by_rows/aligned", by_rows_case({5, 1096}, 21, /*bias=*/false, /*residual=*/true));
}

}  // namespace lockstep::selftest
