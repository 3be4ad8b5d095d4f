#include "lockstep/ops/reduction.h"

#include <optional>

#include "selftest/families.h"

namespace lockstep::selftest {
namespace {

using ops::Accumulate, ops::AllReduceStart, ops::AllReduceWait;

void accumulate(Call& call) {
  const bool restart = call.has(Accumulate::kRestart) && call.integer(Accumulate::kRestart) != 0;
  Reals& total = call.out[Accumulate::kNewTotal];
  for (std::size_t i = 0; i < total.size(); ++i) {
    total[i] = (restart ? 0 : call.in[Accumulate::kTotal][i]) + call.in[Accumulate::kTerm][i];
  }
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
  table.define(AllReduceStart::kName, sum_over_one_rank);
  table.define(AllReduceWait::kName, sum_over_one_rank);

  constexpr Tolerance kOneRounding{.arithmetic = 0x1p-24};
  table.add("accumulate/no_flag", accumulate_case({1}, {}), kOneRounding);
  table.add("accumulate/continue", accumulate_case({3, 11003}, 0), kOneRounding);
  table.add("accumulate/aligned", accumulate_case({3, 3080}, 0), kOneRounding);
  table.add("accumulate/restart_over_nan", accumulate_case({37}, 1, cycle({kNaN, kInfinity})), {.arithmetic = 0});
  table.add("all_reduce/two_buckets", two_buckets_case, {.arithmetic = 0});
}

}  // namespace lockstep::selftest
