#include "backend/cuda/kernels/threads.cuh"

namespace lockstep::cuda {

using ops::Rotary, ops::RotaryAngles, ops::RotaryGrad, ops::RotaryHeads;

namespace {

KERNEL rotary_angles(RotaryAngles op, int64_t rows, const std::int32_t* positions, float* angles) {
  constexpr double kTurn = 6.283185307179586;
  const Stride pairs = packs_of_thread<1>(rows * op.pairs);
  for (int64_t at = pairs.first; at < pairs.end; at += pairs.stride) {
    const int64_t row = at / op.pairs;
    const double angle = static_cast<float>(positions[row]) * op.frequencies[at % op.pairs];
    // Within half a turn of zero the fast functions are right to 2^-21, and the exact ones would need a stack.
    const auto reduced = static_cast<float>(angle - kTurn * rint(angle * (1 / kTurn)));
    angles[at + row * op.pairs] = __cosf(reduced);
    angles[at + (row + 1) * op.pairs] = __sinf(reduced);
  }
}

/// A thread turns N neighbouring pairs of one head of one token. `direction` is 1, or -1 for the gradient.
template <class T, int N>
KERNEL rotary(RotaryHeads heads, float direction, int64_t pair_count, int64_t depth, const float* angles, const T* x,
              T* y) {
  const int64_t half = depth / 2;
  const Stride packs = packs_of_thread<N>(pair_count);
  for (int64_t index = packs.first; index < packs.end; index += packs.stride) {
    const bool turns = heads.turns(static_cast<int>(index / half % heads.count()));
    const float* cosines_at = angles + index / half / heads.count() * depth + index % half;
    const auto cosines = load<N>(cosines_at);
    const auto sines = load<N>(cosines_at + half);
    const auto cosine = [&](int i) { return turns ? cosines[i] : 1.0F; };
    const auto sine = [&](int i) { return turns ? direction * sines[i] : 0.0F; };
    const int64_t at = index / half * depth + index % half;
    const auto first = load<N>(x + at);
    const auto second = load<N>(x + at + half);
    store<N>(y + at, [&](int i) { return first[i] * cosine(i) - second[i] * sine(i); });
    store<N>(y + at + half, [&](int i) { return second[i] * cosine(i) + first[i] * sine(i); });
  }
}

void enqueue_rotary(const RotaryHeads& heads, float direction, const Launch& launch, cudaStream_t stream) {
  const Tensor& x = launch.inputs[Rotary::kX];
  const int64_t depth = launch.inputs[Rotary::kAngles].shape().back();
  with_packs(x, depth / 2, [&]<class T, int N>(Packing<T, N>) {
    start(rotary<T, N>, grid_for_packs(x.elements() / N), stream, heads, direction, x.elements() / 2, depth,
          launch.in<float>(Rotary::kAngles), launch.in<T>(Rotary::kX), launch.out<T>(Rotary::kY));
  });
}

}  // namespace

template <>
void enqueue(const RotaryAngles& op, const Launch& launch, cudaStream_t stream) {
  const int64_t rows = launch.inputs[RotaryAngles::kPositionIds].elements();
  start(rotary_angles, grid_for_packs(rows * op.pairs), stream, op, rows,
        launch.in<std::int32_t>(RotaryAngles::kPositionIds), launch.out<float>(RotaryAngles::kAngles));
}

template <>
void enqueue(const Rotary& op, const Launch& launch, cudaStream_t stream) {
  enqueue_rotary(op.heads, 1, launch, stream);
}

template <>
void enqueue(const RotaryGrad& op, const Launch& launch, cudaStream_t stream) {
  enqueue_rotary(op.heads, -1, launch, stream);
}

}  // namespace lockstep::cuda
