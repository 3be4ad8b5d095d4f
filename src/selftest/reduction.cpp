#include "lockstep/ops/reduction.h"

#include <cmath>
#include <optional>

#include "lockstep/ops/update.h"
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

/// Picks one of the two bf16 numbers around each exact value.
void round_into(Call& call) {
  using Self = ops::RoundInto;
  const auto& op = call.op<Self>();
  const bool adds = call.has(Self::kRestart) && call.integer(Self::kRestart) == 0;
  Reals& target = call.out[Self::kNewTarget];
  for (int64_t i = 0; i < std::ssize(target); ++i) {
    const double exact =
        static_cast<float>(call.in[Self::kSource][i].value + (adds ? call.in[Self::kTarget][i].value : 0));
    target[i] = exact;
    if (!std::isfinite(exact) || exact == 0) continue;
    const RandomBits bits = op.random.draw(call.integer(Self::kPosition), (op.first + i) / 8);
    const std::uint32_t word = bits.word[i % 8 / 2];
    const std::uint32_t number = i % 2 == 0 ? word % 65536 : word / 65536;
    const double spacing = std::ldexp(1.0, std::ilogb(exact) - 7);
    target[i] = std::copysign(std::floor(std::abs(exact) / spacing + number / 65536.0) * spacing, exact);
  }
}

/// The result is widened, because the comparison allows a bf16 tensor one rounding, and that is what is being tested.
auto round_into_case(int64_t size, std::optional<double> restart, const Filler& sources = normal()) {
  return [=](Example& example) {
    const Value target = example.input("target", {DType::kBF16, {size}});
    const Value source = example.input("source", f32({size}), sources);
    const Value position = example.input("position", i64({2}), cycle({77, 78}));
    const Value flag = restart ? example.input("restart", i32({1}), cycle({*restart})) : Value{};
    const Value rounded = example.emit(Op(ops::RoundInto{{12345}, 4096}), {target, source, position, flag});
    example.output("target", example.emit(Op(ops::CopyInto{}), {example.input("wide", f32({size})), rounded}));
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
  table.define(ops::RoundInto::kName, round_into);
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
  table.add("round_into/large", round_into_case(33013, {}), {.arithmetic = 0});
  table.add("round_into/continue", round_into_case(1037, 0), {.arithmetic = 0});
  table.add("round_into/restart", round_into_case(37, 1), {.arithmetic = 0});
  table.add("round_into/exact", round_into_case(37, {}, cycle({0, 1, -0.375, kNaN, kInfinity})), {.arithmetic = 0});
  table.add_communicating("all_reduce/two_buckets", two_buckets_case, {.arithmetic = 0});
}

}  // namespace lockstep::selftest
