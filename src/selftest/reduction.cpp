#include "lockstep/ops/reduction.h"

#include <optional>

#include "selftest/families.h"

namespace lockstep::selftest {
namespace {

using ops::Accumulate, ops::AccumulateFixed, ops::FromFixed, ops::AllReduceStart, ops::AllReduceWait;

void accumulate(Call& call) {
  const bool restart = call.has(Accumulate::kRestart) && call.integer(Accumulate::kRestart) != 0;
  Reals& total = call.out[Accumulate::kNewTotal];
  for (std::size_t i = 0; i < total.size(); ++i) {
    total[i] = (restart ? 0 : call.in[Accumulate::kTotal][i]) +
               (call.has(Accumulate::kTerm) ? call.in[Accumulate::kTerm][i] : 0);
  }
}

void accumulate_fixed(Call& call) {
  using Self = AccumulateFixed;
  const bool restart = call.has(Self::kRestart) && call.integer(Self::kRestart) != 0;
  call.out[Self::kNewOverflow] = call.in[Self::kOverflow];
  Reals& total = call.out[Self::kNewTotal];
  for (std::size_t i = 0; i < total.size(); ++i) {
    const double term = call.in[Self::kTerm][i].value;
    const bool fits = std::abs(term) < call.op<Self>().limit;
    total[i] = (restart ? 0 : call.in[Self::kTotal][i].value) + (fits ? std::round(std::ldexp(term, 32)) : 0);
    if (!fits) call.out[Self::kNewOverflow][0] = 1;
  }
}

void from_fixed(Call& call) {
  Reals& sum = call.out[FromFixed::kNewSum];
  for (std::size_t i = 0; i < sum.size(); ++i) {
    sum[i] = call.integer(FromFixed::kOverflow) != 0 ? kNaN : std::ldexp(call.in[FromFixed::kTotal][i].value, -32);
  }
}

auto fixed_point_case(int64_t size, double restart, const Filler& terms) {
  return [=](Example& example) {
    const Value total = example.input("total", i64({size}), [](int64_t, double z) { return std::round(z * 1e10); });
    const Value term = example.input("term", f32({size}), terms);
    const Value flag = example.input("restart", i32({1}), cycle({restart}));
    const Value overflow = example.input("overflow", i64({1}), cycle({0}));
    const std::vector<Value> outputs = example.emit_all(Op(AccumulateFixed{1000}), {total, term, flag, overflow});
    example.output("total", outputs[AccumulateFixed::kNewTotal]);
    example.output("overflow", outputs[AccumulateFixed::kNewOverflow]);
    const Value sum = example.input("sum", f32({size}));
    example.output("sum", example.emit(Op(FromFixed{}), {sum, outputs[0], outputs[1]}));
  };
}

void sum_over_one_rank(Call& call) { call.out[0] = call.in[0]; }

auto accumulate_case(const Shape& shape, std::optional<double> restart, const Filler& old_total = normal()) {
  return [=](Example& example) {
    const Value total = example.input("total", f32(shape), old_total);
    const Value term = example.input("term", f32(shape));
    const Value flag = restart ? example.input("restart", i32({1}), cycle({*restart})) : Value{};
    example.output("total", example.emit(Op(Accumulate{}), {total, term, flag}));
  };
}

auto clear_case(double restart) {
  return [=](Example& example) {
    const Value total = example.input("total", f32({1036}));
    example.output("total", example.emit(Op(Accumulate{}),
                                         {total, Value{}, example.input("restart", i32({1}), cycle({restart}))}));
  };
}

void two_buckets_case(Example& example) {
  const Value first = example.input("first", f32({1031}));
  const Value first_pending = example.emit(Op(AllReduceStart{}), {first});
  const Value second = example.input("second", f32({3}));
  const Value second_pending = example.emit(Op(AllReduceStart{}), {second});
  example.output("first", example.emit(Op(AllReduceWait{}), {first_pending}));
  example.output("second", example.emit(Op(AllReduceWait{}), {second_pending}));
}

}  // namespace

void add_reduction(Table& table) {
  table.define(Accumulate::kName, accumulate);
  table.define(AccumulateFixed::kName, accumulate_fixed);
  table.define(FromFixed::kName, from_fixed);
  table.define(AllReduceStart::kName, sum_over_one_rank);
  table.define(AllReduceWait::kName, sum_over_one_rank);

  constexpr Tolerance kOneRounding{.arithmetic = 0x1p-24};
  table.add("accumulate/no_flag", accumulate_case({1}, {}), kOneRounding);
  table.add("accumulate/continue", accumulate_case({3, 11003}, 0), kOneRounding);
  table.add("accumulate/aligned", accumulate_case({3, 3080}, 0), kOneRounding);
  table.add("accumulate/restart_over_nan", accumulate_case({37}, 1, cycle({kNaN, kInfinity})), {.arithmetic = 0});
  table.add("accumulate/clear", clear_case(1));
  table.add("accumulate/keep", clear_case(0));
  table.add("fixed_point/continue", fixed_point_case(33013, 0, normal(0, 100)), kOneRounding);
  table.add("fixed_point/rounding",
            fixed_point_case(7, 1, cycle({0x1p-33, -0x1p-33, 0x3p-33, 0x1p-34, -0x3p-34, 0, 999})), kOneRounding);
  table.add("fixed_point/too_large", fixed_point_case(37, 0, cycle({1, 2, -1000})));
  table.add("fixed_point/not_finite", fixed_point_case(37, 1, cycle({1, kNaN, kInfinity})));
  table.add_communicating("all_reduce/two_buckets", two_buckets_case, {.arithmetic = 0});
}

}  // namespace lockstep::selftest
