// Compiled without floating-point contraction and with exact division, so that every card gives the same bits.

#include "backend/cuda/kernels/update.cuh"

namespace lockstep::cuda {

using ops::CopyInto, ops::PrepareUpdate;

namespace {

template <int N>
KERNEL sum_squares(int64_t elements, const float* gradients, double* block_sums) {
  double total = 0;
  in_batches<kBatch>(
      packs_of_thread<N>(elements), [&](int64_t at) { return load<N>(gradients + at); },
      [&](int64_t /*at*/, const Pack<float, N>& values) {
        float squares = 0;
        unrolled<N>([&](int i) { squares += values[i] * values[i]; });
        total += squares;
      });
  total = across_block(total);
  if (threadIdx.x == 0) block_sums[blockIdx.x] = total;
}

/// A warp for each block of the elements. A lane takes every 32nd element, whatever the tensor's length, so that zeros
/// after its end change no bit.
template <class T>
KERNEL block_norms(int64_t elements, const T* x, float* norms) {
  constexpr int64_t kBlock = ops::BlockNorms::kBlock;
  constexpr int kLoadsAtOnce = 16;
  const int64_t block = warp_in_grid();
  const int64_t left = elements - block * kBlock;
  if (left <= 0) return;
  float squares = 0;
  in_batches<kLoadsAtOnce>(
      packs_of_lane<1>(left < kBlock ? left : kBlock), [&](int64_t at) { return to_float(x[block * kBlock + at]); },
      [&](int64_t /*at*/, float value) { squares += value * value; });
  squares = across_warp(squares);
  if (lane() == 0) norms[block] = sqrtf(squares);
}

/// All threads of one block call it, and all get the total.
__device__ double add_block_sums(int64_t blocks, const double* block_sums) {
  double total = 0;
  for (int64_t block = threadIdx.x; block < blocks; block += kThreads) total += block_sums[block];
  return across_block(total);
}

/// Leaves in the workspace the sums of squares of some blocks of the launch's first input, and returns their number.
int64_t sum_squares_by_block(const Launch& launch, cudaStream_t stream) {
  const int64_t elements = launch.inputs[0].elements();
  int64_t blocks = 0;
  with_packs_of<float>(elements, [&]<int N>(Packing<float, N>) {
    blocks = std::min<int64_t>(grid_for_packs(elements / N).blocks, kNormBlocks);
    start(sum_squares<N>, {blocks}, stream, elements, launch.in<float>(0), launch.scratch<double>());
  });
  return blocks;
}

KERNEL finish_norm(int64_t blocks, const double* block_sums, float* result) {
  const double total = add_block_sums(blocks, block_sums);
  if (threadIdx.x == 0) *result = static_cast<float>(::sqrt(total));
}

KERNEL
decide(float clip_norm, int64_t blocks, const double* block_sums, const float* loss, const float* summed_count,
       const float* loss_scale, float* control, int64_t* counters) {
  const double total = add_block_sums(blocks, block_sums);
  if (threadIdx.x == 0)
    formulas::decide_update<PrepareUpdate>(clip_norm, total, *loss, *summed_count, loss_scale, control, counters);
}

template <int N>
__device__ void clear(int64_t elements, float* x) {
  const Stride packs = packs_of_thread<N>(elements);
  for (int64_t at = packs.first; at < packs.end; at += packs.stride) store_zeros<N>(x + at);
}

template <int N>
KERNEL adam_direction(ops::AdamDirection op, int64_t elements, const float* control, StepNumber number,
                      const float* weights, const float* gradients, float* moments1, float* moments2,
                      float* directions) {
  if (control[PrepareUpdate::kTaken] == 0) return clear<N>(elements, directions);
  const formulas::AdamDirectionStep<Math> step(op, control[PrepareUpdate::kGradientFactor], number.read());
  in_batches<2>(
      packs_of_thread<N>(elements),
      [&](int64_t at) {
        return std::array{load<N>(weights + at), load<N>(moments1 + at), load<N>(moments2 + at),
                          load<N>(gradients + at)};
      },
      [&](int64_t at, std::array<Pack<float, N>, 4> values) {
        store<N>(directions + at,
                 [&](int i) { return step(values[0][i], values[1].elements[i], values[2].elements[i], values[3][i]); });
        store<N>(moments1 + at, [&](int i) { return values[1][i]; });
        store<N>(moments2 + at, [&](int i) { return values[2][i]; });
      });
}

template <int N>
KERNEL momentum_direction(ops::MomentumDirection op, int64_t elements, const float* control, const float* gradients,
                          float* means, float* directions) {
  if (control[PrepareUpdate::kTaken] == 0) return clear<N>(elements, directions);
  const formulas::MomentumStep step{control[PrepareUpdate::kGradientFactor], op.momentum, op.nesterov};
  in_batches<kBatch>(
      packs_of_thread<N>(elements),
      [&](int64_t at) {
        return std::array{load<N>(means + at), load<N>(gradients + at)};
      },
      [&](int64_t at, std::array<Pack<float, N>, 2> values) {
        store<N>(directions + at, [&](int i) { return step(values[0].elements[i], values[1][i]); });
        store<N>(means + at, [&](int i) { return values[0][i]; });
      });
}

template <class T, int N>
KERNEL descend(ops::Descend op, int64_t elements, const float* control, const float* learning_rate,
               const float* weight_norm, const float* direction_norm, const T* directions, float* weights,
               BFloat16* working) {
  if (control[PrepareUpdate::kTaken] == 0) return;
  const formulas::DescentStep step(*learning_rate, op.weight_decay, weight_norm, direction_norm);
  const Stride packs = packs_of_thread<N>(elements);
  for (int64_t at = packs.first; at < packs.end; at += packs.stride) {
    const auto weight = load<N>(weights + at);
    const auto direction = load<N>(directions + at);
    const auto moved = [&](int i) { return step(weight[i], direction[i]); };
    store<N>(weights + at, moved);
    if (working != nullptr) store<N>(working + at, moved);
  }
}

template <class T, int N>
KERNEL divide(int64_t elements, float least, const float* x, const float* divisor, T* y) {
  const float by = fmaxf(*divisor, least);
  in_batches<kBatch>(
      packs_of_thread<N>(elements), [&](int64_t at) { return load<N>(x + at); },
      [&](int64_t at, const Pack<float, N>& values) { store<N>(y + at, [&](int i) { return values[i] / by; }); });
}

template <int N>
KERNEL moving_average(int64_t elements, float rate, const float* control, const float* begun, const float* x,
                      float* average) {
  if (control[PrepareUpdate::kTaken] == 0) return;
  const formulas::AverageStep step(rate, begun);
  in_batches<kBatch>(
      packs_of_thread<N>(elements),
      [&](int64_t at) {
        return std::array{load<N>(average + at), load<N>(x + at)};
      },
      [&](int64_t at, const std::array<Pack<float, N>, 2>& values) {
        store<N>(average + at, [&](int i) { return step(values[0][i], values[1][i]); });
      });
}

}  // namespace

template <>
void enqueue(const PrepareUpdate& op, const Launch& launch, cudaStream_t stream) {
  using Self = PrepareUpdate;
  const int64_t blocks = sum_squares_by_block(launch, stream);
  start(decide, {}, stream, op.clip_norm, blocks, launch.scratch<double>(), launch.in<float>(Self::kLoss),
        launch.in<float>(Self::kCount), launch.in<float>(Self::kLossScale), launch.out<float>(Self::kNewControl),
        launch.out<int64_t>(Self::kNewCounters));
}

template <>
void enqueue(const ops::AdamDirection& op, const Launch& launch, cudaStream_t stream) {
  using Self = ops::AdamDirection;
  const int64_t elements = launch.inputs[Self::kWeight].elements();
  with_packs_of<float>(elements, [&]<int N>(Packing<float, N>) {
    start(adam_direction<N>, grid_for_packs(elements / N), stream, op, elements, launch.in<float>(Self::kControl),
          StepNumber(op, launch), launch.in<float>(Self::kWeight), launch.in<float>(Self::kGradient),
          launch.out<float>(Self::kNewMoment1), launch.out<float>(Self::kNewMoment2),
          launch.out<float>(Self::kDirection));
  });
}

template <>
void enqueue(const ops::MomentumDirection& op, const Launch& launch, cudaStream_t stream) {
  using Self = ops::MomentumDirection;
  const int64_t elements = launch.inputs[Self::kGradient].elements();
  with_packs_of<float>(elements, [&]<int N>(Packing<float, N>) {
    start(momentum_direction<N>, grid_for_packs(elements / N), stream, op, elements, launch.in<float>(Self::kControl),
          launch.in<float>(Self::kGradient), launch.out<float>(Self::kNewMean), launch.out<float>(Self::kDirection));
  });
}

template <>
void enqueue(const ops::Descend& op, const Launch& launch, cudaStream_t stream) {
  using Self = ops::Descend;
  const int64_t elements = launch.inputs[Self::kWeight].elements();
  with_element_type(launch.inputs[Self::kDirection], [&]<class T>(T) {
    with_packs_of<float>(elements, [&]<int N>(Packing<float, N>) {
      start(descend<T, N>, grid_for_packs(elements / N), stream, op, elements, launch.in<float>(Self::kControl),
            launch.in<float>(Self::kLearningRate), launch.in<float>(Self::kWeightNorm),
            launch.in<float>(Self::kDirectionNorm), launch.in<T>(Self::kDirection), launch.out<float>(Self::kNewWeight),
            launch.out<BFloat16>(Self::kNewWorking));
    });
  });
}

template <>
void enqueue(const ops::Norm& /*op*/, const Launch& launch, cudaStream_t stream) {
  const int64_t blocks = sum_squares_by_block(launch, stream);
  start(finish_norm, {}, stream, blocks, launch.scratch<double>(), launch.out<float>(ops::Norm::kNorm));
}

template <>
void enqueue(const ops::Divide& op, const Launch& launch, cudaStream_t stream) {
  using Self = ops::Divide;
  const int64_t elements = launch.inputs[Self::kX].elements();
  with_element_type(launch.outputs[Self::kY], [&]<class T>(T) {
    with_packs_of<float>(elements, [&]<int N>(Packing<float, N>) {
      start(divide<T, N>, grid_for_packs(elements / N), stream, elements, op.least, launch.in<float>(Self::kX),
            launch.in<float>(Self::kDivisor), launch.out<T>(Self::kY));
    });
  });
}

template <>
void enqueue(const ops::MovingAverage& op, const Launch& launch, cudaStream_t stream) {
  using Self = ops::MovingAverage;
  const int64_t elements = launch.inputs[Self::kX].elements();
  with_packs_of<float>(elements, [&]<int N>(Packing<float, N>) {
    start(moving_average<N>, grid_for_packs(elements / N), stream, elements, op.rate, launch.in<float>(Self::kControl),
          launch.in<float>(Self::kBegun), launch.in<float>(Self::kX), launch.out<float>(Self::kNewAverage));
  });
}

template <>
void enqueue(const CopyInto& /*op*/, const Launch& launch, cudaStream_t stream) {
  copy_corner(launch.outputs[CopyInto::kNewTarget], launch.inputs[CopyInto::kSource], stream);
}

template <>
void enqueue(const ops::BlockNorms& /*op*/, const Launch& launch, cudaStream_t stream) {
  using Self = ops::BlockNorms;
  const Tensor& x = launch.inputs[Self::kX];
  with_element_type(x, [&]<class T>(T) {
    start(block_norms<T>, grid_for_warps(launch.outputs[Self::kNorms].elements()), stream, x.elements(),
          launch.in<T>(Self::kX), launch.out<float>(Self::kNorms));
  });
}

}  // namespace lockstep::cuda
