// Compiled without floating-point contraction and with exact division, so that every card gives the same bits.

#include "backend/cuda/kernels/threads.cuh"
#include "lockstep/formulas/optimizer.h"

namespace lockstep::cuda {

using ops::Adam, ops::PrepareUpdate, ops::CopyInto, ops::RunningAverage, ops::Sgd;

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

/// A warp for each block of the elements.
KERNEL block_norms(int64_t count, const float* x, float* norms) {
  constexpr int kPack = kPackBytes / sizeof(float);
  const int64_t block = warp_in_grid();
  if (block >= count) return;
  float squares = 0;
  in_batches<kBatch>(
      packs_of_lane<kPack>(ops::BlockNorms::kBlock),
      [&](int64_t at) { return load<kPack>(x + block * ops::BlockNorms::kBlock + at); },
      [&](int64_t /*at*/, const Pack<float, kPack>& values) {
        unrolled<kPack>([&](int i) { squares += values[i] * values[i]; });
      });
  squares = across_warp(squares);
  if (lane() == 0) norms[block] = sqrtf(squares);
}

KERNEL
decide(float clip_norm, int64_t blocks, const double* block_sums, const float* loss, const float* summed_count,
       float* control, int64_t* counters) {
  double total = 0;
  for (int64_t block = threadIdx.x; block < blocks; block += kThreads) total += block_sums[block];
  total = across_block(total);
  if (threadIdx.x == 0)
    formulas::decide_update<PrepareUpdate>(clip_norm, total, *loss, *summed_count, control, counters);
}

/// The tensors that all optimizers have. The step's scalars are read on the device, or a captured graph would keep
/// those of its first step.
struct Parameter {
  template <class Optimizer>
  Parameter(const Optimizer& /*op*/, const Launch& launch)
      : elements(launch.inputs[Optimizer::kWeight].elements()),
        learning_rate(launch.in<float>(Optimizer::kLearningRate)),
        control(launch.in<float>(Optimizer::kControl)),
        gradients(launch.in<float>(Optimizer::kGradient)),
        weights(launch.out<float>(Optimizer::kNewWeight)),
        working(launch.out<BFloat16>(Optimizer::kNewWorking)) {}

  /// Calls rule(weight, first, second, gradient) for each element, with its optional two values of state.
  template <int N, class Rule>
  __device__ void update(float* first, float* second, const Rule& rule) const {
    if (control[PrepareUpdate::kTaken] == 0) return;
    in_batches<2>(
        packs_of_thread<N>(elements),
        [&](int64_t at) {
          return std::array{load<N>(weights + at), load_or_zero<N>(first, at), load_or_zero<N>(second, at),
                            load<N>(gradients + at)};
        },
        [&](int64_t at, std::array<Pack<float, N>, 4> values) {
          unrolled<N>(
              [&](int i) { rule(values[0].elements[i], values[1].elements[i], values[2].elements[i], values[3][i]); });
          const auto write = [&](auto* tensor, const Pack<float, N>& pack) {
            if (tensor != nullptr) store<N>(tensor + at, [&](int i) { return pack[i]; });
          };
          write(weights, values[0]);
          write(working, values[0]);
          write(first, values[1]);
          write(second, values[2]);
        });
  }

  int64_t elements;
  const float* learning_rate;
  const float* control;
  const float* gradients;
  float* weights;
  BFloat16* working;
};

template <int N>
KERNEL sgd(Sgd op, Parameter parameter, float* velocities) {
  const formulas::SgdStep step{*parameter.learning_rate, parameter.control[PrepareUpdate::kGradientFactor],
                               op.weight_decay, op.momentum, op.nesterov};
  parameter.update<N>(velocities, nullptr, [&](float& weight, float& velocity, float& /*none*/, float gradient) {
    step(weight, velocity, gradient);
  });
}

template <int N>
KERNEL adam(Adam op, Parameter parameter, const int64_t* counters, float* moments1, float* moments2) {
  const formulas::AdamStep<Math> step(op, *parameter.learning_rate, parameter.control[PrepareUpdate::kGradientFactor],
                                      counters[PrepareUpdate::kUpdates]);
  parameter.update<N>(moments1, moments2, step);
}

KERNEL move_averages(int64_t channels, float momentum, const float* moments, const float* control, float* mean,
                     float* variance) {
  const int64_t channel = packs_of_thread<1>(channels).first;
  const float weight = moments[2 * channels];
  if (channel >= channels || weight == 0 || control[PrepareUpdate::kTaken] == 0) return;
  mean[channel] += (moments[channel] / weight - mean[channel]) * momentum;
  variance[channel] += (moments[channels + channel] / weight - variance[channel]) * momentum;
}

}  // namespace

template <>
void enqueue(const PrepareUpdate& op, const Launch& launch, cudaStream_t stream) {
  using Self = PrepareUpdate;
  const int64_t elements = launch.inputs[Self::kGradients].elements();
  auto* block_sums = launch.scratch<double>();
  with_packs_of<float>(elements, [&]<int N>(Packing<float, N>) {
    const int64_t blocks = std::min<int64_t>(grid_for_packs(elements / N).blocks, kNormBlocks);
    start(sum_squares<N>, {blocks}, stream, elements, launch.in<float>(Self::kGradients), block_sums);
    start(decide, {}, stream, op.clip_norm, blocks, block_sums, launch.in<float>(Self::kLoss),
          launch.in<float>(Self::kCount), launch.out<float>(Self::kNewControl),
          launch.out<int64_t>(Self::kNewCounters));
  });
}

template <>
void enqueue(const Sgd& op, const Launch& launch, cudaStream_t stream) {
  const Parameter parameter(op, launch);
  with_packs_of<float>(parameter.elements, [&]<int N>(Packing<float, N>) {
    start(sgd<N>, grid_for_packs(parameter.elements / N), stream, op, parameter, launch.out<float>(Sgd::kNewVelocity));
  });
}

template <>
void enqueue(const Adam& op, const Launch& launch, cudaStream_t stream) {
  const Parameter parameter(op, launch);
  with_packs_of<float>(parameter.elements, [&]<int N>(Packing<float, N>) {
    start(adam<N>, grid_for_packs(parameter.elements / N), stream, op, parameter, launch.in<int64_t>(Adam::kCounters),
          launch.out<float>(Adam::kNewMoment1), launch.out<float>(Adam::kNewMoment2));
  });
}

template <>
void enqueue(const RunningAverage& op, const Launch& launch, cudaStream_t stream) {
  using Self = RunningAverage;
  const int64_t channels = launch.inputs[Self::kMean].elements();
  start(move_averages, {ceil_div(channels, kThreads)}, stream, channels, op.momentum, launch.in<float>(Self::kMoments),
        launch.in<float>(Self::kControl), launch.out<float>(Self::kNewMean), launch.out<float>(Self::kNewVariance));
}

template <>
void enqueue(const CopyInto& /*op*/, const Launch& launch, cudaStream_t stream) {
  copy_corner(launch.outputs[CopyInto::kNewTarget], launch.inputs[CopyInto::kSource], stream);
}

template <>
void enqueue(const ops::BlockNorms& /*op*/, const Launch& launch, cudaStream_t stream) {
  using Self = ops::BlockNorms;
  const int64_t count = launch.outputs[Self::kNorms].elements();
  start(block_norms, grid_for_warps(count), stream, count, launch.in<float>(Self::kX), launch.out<float>(Self::kNorms));
}

}  // namespace lockstep::cuda
