#include "backend/cpu/simd/loops.h"

namespace lockstep::cpu {

using ops::Rotary, ops::RotaryAngles, ops::RotaryGrad;

namespace {

/// Calls body(pack, row, head, cosine, sine) for the first half of each head of x. Those that do not turn get no angle.
template <class Body>
void for_each_pair(const ops::RotaryHeads& heads, const Tensor& angles, Body body) {
  const int64_t depth = angles.shape().back();
  const auto* cosines = static_cast<const float*>(angles.data);
  parallel_rows(angles.shape().rows(), heads.after() * depth, [=](int64_t row) {
    for (int head = 0; head < heads.before(); ++head) {
      for_each_pack(0, depth / 2, [&](auto pack) {
        const bool turns = heads.turns(head);
        body(pack, row, head, turns ? pack.load(cosines + row * depth) : broadcast(1),
             turns ? pack.load(cosines + row * depth + depth / 2) : Vec{});
      });
    }
  });
}

}  // namespace

template <>
void run<kIsa>(const RotaryAngles& op, const Launch& launch) {
  constexpr int64_t kCostOfAPair = 32;
  const auto* places = launch.in<std::int32_t>(RotaryAngles::kPlaces);
  auto* angles = launch.out<float>(RotaryAngles::kAngles);
  parallel_rows(launch.inputs[RotaryAngles::kPlaces].elements(), kCostOfAPair * op.pairs, [&](int64_t row) {
    for (int64_t pair = 0; pair < op.pairs; ++pair) {
      const float angle = static_cast<float>(places[row]) * op.frequencies[pair];
      angles[2 * row * op.pairs + pair] = __builtin_cosf(angle);
      angles[(2 * row + 1) * op.pairs + pair] = __builtin_sinf(angle);
    }
  });
}

template <>
void run<kIsa>(const Rotary& op, const Launch& launch) {
  const ops::RotaryHeads heads = op.heads;
  const int64_t depth = launch.inputs[Rotary::kAngles].shape().back();
  with_element_type(launch.inputs[Rotary::kX], [&]<class T>(T) {
    const T* x = launch.in<T>(Rotary::kX);
    T* y = launch.out<T>(Rotary::kY);
    for_each_pair(heads, launch.inputs[Rotary::kAngles], [=](auto pack, int64_t row, int head, Vec cosine, Vec sine) {
      const T* from = x + (row * heads.before() + head) * depth;
      const Vec first = pack.load(from);
      const Vec second = pack.load(from + depth / 2);
      for (int copy = 0; copy < heads.copies_of(head); ++copy) {
        T* to = y + (row * heads.after() + heads.first_copy(head) + copy) * depth;
        pack.store(to, first * cosine - second * sine);
        pack.store(to + depth / 2, second * cosine + first * sine);
      }
    });
  });
}

template <>
void run<kIsa>(const RotaryGrad& op, const Launch& launch) {
  using Self = RotaryGrad;
  const ops::RotaryHeads heads = op.heads;
  const int64_t depth = launch.inputs[Self::kAngles].shape().back();
  with_element_type(launch.inputs[Self::kDy], [&]<class T>(T) {
    const T* dy = launch.in<T>(Self::kDy);
    T* dx = launch.out<T>(Self::kDx);
    for_each_pair(heads, launch.inputs[Self::kAngles], [=](auto pack, int64_t row, int head, Vec cosine, Vec sine) {
      Vec first{};
      Vec second{};
      for (int copy = 0; copy < heads.copies_of(head); ++copy) {
        const T* from = dy + (row * heads.after() + heads.first_copy(head) + copy) * depth;
        first += pack.load(from);
        second += pack.load(from + depth / 2);
      }
      T* to = dx + (row * heads.before() + head) * depth;
      pack.store(to, first * cosine + second * sine);
      pack.store(to + depth / 2, second * cosine - first * sine);
    });
  });
}

}  // namespace lockstep::cpu
