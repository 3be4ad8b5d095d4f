#include "lockstep/ops/choosing.h"

#include <algorithm>
#include <numeric>

#include "selftest/families.h"

namespace lockstep::selftest {
namespace {

using ops::ArgMax, ops::KeepGroup, ops::TopK;

/// The columns of a row of input 0, from the largest down.
std::vector<int64_t> ranked_columns(const Call& call, int64_t row) {
  std::vector<int64_t> columns(call.shape(0).back());
  std::iota(columns.begin(), columns.end(), 0);
  std::ranges::stable_sort(columns, std::greater{}, [&](int64_t column) {
    const double value = call.in[0][row * call.shape(0).back() + column].value;
    return std::isnan(value) ? -kInfinity : value;
  });
  return columns;
}

void arg_max(Call& call) {
  const Shape& shape = call.shape(ArgMax::kX);
  for (int64_t row = 0; row < shape.rows(); ++row) {
    const int64_t zeros =
        std::ranges::count(std::span(call.in[ArgMax::kX]).subspan(row * shape.back(), shape.back()), 0.0, &Real::value);
    call.out[ArgMax::kColumns][row] =
        zeros == shape.back() ? -1 : static_cast<double>(ranked_columns(call, row).front());
  }
}

void top_k(Call& call) {
  const auto [k, weight] = call.op<TopK>();
  const Shape& shape = call.shape(TopK::kX);
  for (int64_t choice = 0; choice < shape[0] * k; ++choice) {
    const int64_t column = ranked_columns(call, choice / k)[choice % k];
    call.out[TopK::kColumns][choice] = static_cast<double>(column);
    if (choice / k >= call.integer(TopK::kRealRows)) continue;
    call.out[TopK::kSum][0] += weight * call.in[TopK::kX][choice / k * shape[1] + column];
    call.out[TopK::kUses][column] += 1;
  }
}

void keep_group(Call& call) {
  const auto [groups, fill] = call.op<KeepGroup>();
  const int64_t classes = call.shape(KeepGroup::kLogits).back();
  for (int64_t i = 0; i < std::ssize(call.in[KeepGroup::kLogits]); ++i) {
    const int64_t label = call.integer(KeepGroup::kLabels, i / classes);
    const int64_t group = label * groups / classes;
    const bool kept = label >= 0 && i % classes >= ceil_div(group * classes, groups) &&
                      i % classes < ceil_div((group + 1) * classes, groups);
    call.out[KeepGroup::kY][i] = kept ? call.in[KeepGroup::kLogits][i] : fill;
  }
}

auto arg_max_case(const Shape& shape, const Filler& filler) {
  return [=](Example& example) {
    example.output("columns", example.emit(Op(ArgMax{}), {example.input("x", example.working(shape), filler)}));
  };
}

auto top_k_case(const Shape& shape, int64_t k, const Filler& filler) {
  return [=](Example& example) {
    const Value x = example.variable("x", f32(shape), filler);
    const Value real_rows = example.input("real_rows", i32({1}), cycle({static_cast<double>(shape[0] - 1)}));
    const std::vector<Value> outputs = example.emit_all(Op(TopK{k, -0.5F}), {x, real_rows});
    example.seed("sum", outputs[TopK::kSum]);
    example.output("columns", outputs[TopK::kColumns]);
    example.output("uses", outputs[TopK::kUses]);
  };
}

void keep_group_case(Example& example) {
  const Value logits = example.variable("logits", example.working({31, 11}));
  const Value labels = example.input("labels", i32({31}), cycle({0, 3, 4, -1, 7, 8, 10}));
  example.seed("y", example.emit(Op(KeepGroup{3, -8}), {logits, labels}));
}

}  // namespace

void add_choosing(Table& table) {
  table.define(ArgMax::kName, arg_max);
  table.define(TopK::kName, top_k);
  table.define(KeepGroup::kName, keep_group);
  table.add("choosing/arg_max", arg_max_case({3, 101, 19}, normal()));
  table.add("choosing/arg_max_ties_and_padding", arg_max_case({61, 3}, integers_below(2)));
  table.add("choosing/arg_max_nan", arg_max_case({4, 3}, cycle({kNaN, -2, -1, kNaN})));
  table.add("choosing/top_k", top_k_case({37, 11}, 4, normal(1)));
  table.add("choosing/top_k_ties", top_k_case({9, 5}, 3, integers_below(3)));
  table.add("choosing/top_k_nan_in_padding", top_k_case({2, 3}, 3, cycle({1, 3, 2, kNaN, 1, kNaN})));
  table.add("choosing/keep_group", keep_group_case);
}

}  // namespace lockstep::selftest
