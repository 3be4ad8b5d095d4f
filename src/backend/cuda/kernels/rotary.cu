#include "backend/cuda/kernels/threads.cuh"

namespace lockstep::cuda {

using ops::Rotary, ops::RotaryAngles, ops::RotaryGrad, ops::RotaryHeads;

namespace {

KERNEL rotary_angles(RotaryAngles op, int64_t rows, const std::int32_t* places, float* angles) {
  constexpr double kTurn = 6.283185307179586;
  const Stride pairs = packs_of_thread<1>(rows * op.pairs);
  for (int64_t at = pairs.first; at < pairs.end; at += pairs.stride) {
    const int64_t row = at / op.pairs;
    const double angle = static_cast<float>(places[row]) * op.frequencies[at % op.pairs];
    // Within half a turn of zero the fast functions are right to 2^-21, and the exact ones would need a stack.
    const auto reduced = static_cast<float>(angle - kTurn * rint(angle * (1 / kTurn)));
    angles[at + row * op.pairs] = __cosf(reduced);
    angles[at + (row + 1) * op.pairs] = __sinf(reduced);
  }
}

/// N neighbouring pairs of one head of one token, by their first halves.
template <int N>
struct Pairs {
  __device__ Pairs(int64_t index, const RotaryHeads& heads, int64_t depth, const float* angles) {
    const int64_t column = index % (depth / 2);
    const int64_t row = index / (depth / 2) / heads.before();
    const auto head = static_cast<int>(index / (depth / 2) % heads.before());
    before = (row * heads.before() + head) * depth + column;
    after = (row * heads.after() + heads.first_copy(head)) * depth + column;
    copies = heads.copies_of(head);
    const auto cosines = load<N>(angles + row * depth + column);
    const auto sines = load<N>(angles + row * depth + depth / 2 + column);
    unrolled<N>([&](int i) {
      cosine[i] = heads.turns(head) ? cosines[i] : 1;
      sine[i] = heads.turns(head) ? sines[i] : 0;
    });
  }

  int64_t before;
  int64_t after;
  int copies;
  Floats<N> cosine;
  Floats<N> sine;
};

template <class T, int N>
KERNEL rotary(RotaryHeads heads, int64_t pair_count, int64_t depth, const float* angles, const T* x, T* y) {
  const Stride packs = packs_of_thread<N>(pair_count);
  for (int64_t index = packs.first; index < packs.end; index += packs.stride) {
    const Pairs<N> pairs(index, heads, depth, angles);
    const auto first = load<N>(x + pairs.before);
    const auto second = load<N>(x + pairs.before + depth / 2);
    for (int copy = 0; copy < pairs.copies; ++copy) {
      T* to = y + pairs.after + copy * depth;
      store<N>(to, [&](int i) { return first[i] * pairs.cosine[i] - second[i] * pairs.sine[i]; });
      store<N>(to + depth / 2, [&](int i) { return second[i] * pairs.cosine[i] + first[i] * pairs.sine[i]; });
    }
  }
}

template <class T, int N>
KERNEL rotary_grad(RotaryHeads heads, int64_t pair_count, int64_t depth, const float* angles, const T* dy, T* dx) {
  const Stride packs = packs_of_thread<N>(pair_count);
  for (int64_t index = packs.first; index < packs.end; index += packs.stride) {
    const Pairs<N> pairs(index, heads, depth, angles);
    Floats<N> first{};
    Floats<N> second{};
    for (int copy = 0; copy < pairs.copies; ++copy) {
      const auto firsts = load<N>(dy + pairs.after + copy * depth);
      const auto seconds = load<N>(dy + pairs.after + copy * depth + depth / 2);
      unrolled<N>([&](int i) {
        first[i] += firsts[i];
        second[i] += seconds[i];
      });
    }
    T* to = dx + pairs.before;
    store<N>(to, [&](int i) { return first[i] * pairs.cosine[i] + second[i] * pairs.sine[i]; });
    store<N>(to + depth / 2, [&](int i) { return second[i] * pairs.cosine[i] - first[i] * pairs.sine[i]; });
  }
}

}  // namespace

template <>
void enqueue(const RotaryAngles& op, const Launch& launch, cudaStream_t stream) {
  const int64_t rows = launch.inputs[RotaryAngles::kPlaces].elements();
  start(rotary_angles, grid_for_packs(rows * op.pairs), stream, op, rows,
        launch.in<std::int32_t>(RotaryAngles::kPlaces), launch.out<float>(RotaryAngles::kAngles));
}

template <>
void enqueue(const Rotary& op, const Launch& launch, cudaStream_t stream) {
  const Tensor& x = launch.inputs[Rotary::kX];
  const int64_t depth = launch.inputs[Rotary::kAngles].shape().back();
  with_packs(x, depth / 2, [&]<class T, int N>(Packing<T, N>) {
    start(rotary<T, N>, grid_for_packs(x.elements() / N), stream, op.heads, x.elements() / 2, depth,
          launch.in<float>(Rotary::kAngles), launch.in<T>(Rotary::kX), launch.out<T>(Rotary::kY));
  });
}

template <>
void enqueue(const RotaryGrad& op, const Launch& launch, cudaStream_t stream) {
  using Self = RotaryGrad;
  const Tensor& dx = launch.outputs[Self::kDx];
  const int64_t depth = launch.inputs[Self::kAngles].shape().back();
  with_packs(dx, depth / 2, [&]<class T, int N>(Packing<T, N>) {
    start(rotary_grad<T, N>, grid_for_packs(dx.elements() / N), stream, op.heads, dx.elements() / 2, depth,
          launch.in<float>(Self::kAngles), launch.in<T>(Self::kDy), launch.out<T>(Self::kDx));
  });
}

}  // namespace lockstep::cuda
