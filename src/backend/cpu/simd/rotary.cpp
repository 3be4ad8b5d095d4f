#include "backend/cpu/simd/loops.h"

namespace lockstep::cpu {

using ops::Rotary, ops::RotaryAngles, ops::RotaryGrad;

namespace {

/// Either pass: turn(first, second, cosine, sine) gives the two halves of a head. The values get an angle of 0.
template <class Turn>
void turn_heads(const ops::RotaryHeads& heads, const Launch& launch, Turn turn) {
  const Shape& shape = launch.inputs[Rotary::kAngles].shape();
  const int64_t depth = shape.back();
  const auto* angles = launch.in<float>(Rotary::kAngles);
  with_element_type(launch.inputs[Rotary::kX], [&]<class T>(T) {
    const T* x = launch.in<T>(Rotary::kX);
    T* y = launch.out<T>(Rotary::kY);
    parallel_rows(shape.rows(), heads.count() * depth, [=](int64_t row) {
      for (int head = 0; head < heads.count(); ++head) {
        const int64_t at = (row * heads.count() + head) * depth;
        for_each_pack(0, depth / 2, [&](auto pack) {
          const Vec cosine = heads.turns(head) ? pack.load(angles + row * depth) : broadcast(1);
          const Vec sine = heads.turns(head) ? pack.load(angles + row * depth + depth / 2) : Vec{};
          const TwoVecs turned = turn(pack.load(x + at), pack.load(x + at + depth / 2), cosine, sine);
          pack.store(y + at, turned.first);
          pack.store(y + at + depth / 2, turned.second);
        });
      }
    });
  });
}

}  // namespace

template <>
void run<kIsa>(const RotaryAngles& op, const Launch& launch) {
  constexpr int64_t kCostOfAPair = 32;
  const auto* positions = launch.in<std::int32_t>(RotaryAngles::kPositionIds);
  auto* angles = launch.out<float>(RotaryAngles::kAngles);
  parallel_rows(launch.inputs[RotaryAngles::kPositionIds].elements(), kCostOfAPair * op.pairs, [&](int64_t row) {
    for (int64_t pair = 0; pair < op.pairs; ++pair) {
      const float angle = static_cast<float>(positions[row]) * op.frequencies[pair];
      angles[2 * row * op.pairs + pair] = __builtin_cosf(angle);
      angles[(2 * row + 1) * op.pairs + pair] = __builtin_sinf(angle);
    }
  });
}

template <>
void run<kIsa>(const Rotary& op, const Launch& launch) {
  turn_heads(op.heads, launch, [](Vec first, Vec second, Vec cosine, Vec sine) {
    return TwoVecs{first * cosine - second * sine, second * cosine + first * sine};
  });
}

template <>
void run<kIsa>(const RotaryGrad& op, const Launch& launch) {
  turn_heads(op.heads, launch, [](Vec first, Vec second, Vec cosine, Vec sine) {
    return TwoVecs{first * cosine + second * sine, second * cosine - first * sine};
  });
}

}  // namespace lockstep::cpu
