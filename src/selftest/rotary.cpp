#include "lockstep/ops/rotary.h"

#include "selftest/families.h"

namespace lockstep::selftest {
namespace {

using ops::Rotary, ops::RotaryAngles;

void rotary_angles(Call& call) {
  const auto& op = call.op<RotaryAngles>();
  auto out = call.out[RotaryAngles::kAngles].begin();
  for (const Real& position : call.in[RotaryAngles::kPositionIds]) {
    const auto angle = [&](int pair) -> double { return static_cast<float>(position.value * op.frequencies[pair]); };
    for (int pair = 0; pair < op.pairs; ++pair) *out++ = std::cos(angle(pair));
    for (int pair = 0; pair < op.pairs; ++pair) *out++ = std::sin(angle(pair));
  }
}

void rotary(Call& call) {
  const auto [queries, keys] = call.op<Rotary>().heads;
  const int64_t pairs = call.shape(Rotary::kAngles).back() / 2;
  const Real* x = call.in[Rotary::kX].data();
  auto y = call.out[Rotary::kY].begin();
  for (int64_t row = 0; row < call.shape(Rotary::kX).rows(); ++row) {
    const Real* cosine = &call.in[Rotary::kAngles][2 * row * pairs];
    const Real* sine = cosine + pairs;
    for (int head = 0; head < queries + 2 * keys; ++head, x += 2 * pairs) {
      Reals turned(x, x + 2 * pairs);
      for (int64_t i = 0; i < pairs && head < queries + keys; ++i) {
        turned[i] = x[i] * cosine[i] - x[pairs + i] * sine[i];
        turned[pairs + i] = x[i] * sine[i] + x[pairs + i] * cosine[i];
      }
      y = std::copy(turned.begin(), turned.end(), y);
    }
  }
}

auto rotary_case(const Shape& tokens, ops::RotaryHeads heads, int pairs, int64_t positions) {
  return [=](Example& example) {
    RotaryAngles op{pairs};
    for (int pair = 0; pair < pairs; ++pair) op.frequencies[pair] = static_cast<float>(std::pow(0.83, pair));
    const Value x = example.variable("x", example.working(tokens.appended(2 * pairs * heads.count())));
    const Value angles = example.emit(Op(op), {example.input("positions", i32(tokens), integers_below(positions))});
    example.seed("y", example.emit(Op(Rotary{heads}), {x, angles}));
    example.output("angles", angles);
  };
}

}  // namespace

void add_rotary(Table& table) {
  table.define(RotaryAngles::kName, rotary_angles);
  table.define(Rotary::kName, rotary);

  table.add("rotary/one_pair", rotary_case({2, 3}, {1, 1}, 1, 5));
  table.add("rotary/grouped", rotary_case({3, 7}, {6, 2}, 19, 100));
  table.add("rotary/pairs_12", rotary_case({1, 5}, {6, 2}, 12, 100));
  table.add("rotary/aligned_and_far", rotary_case({2, 23}, {4, 2}, 32, 1'000'000));
  table.add("rotary/widest", rotary_case({1, 2}, {2, 1}, RotaryAngles::kMaxPairs, 100));
}

}  // namespace lockstep::selftest
