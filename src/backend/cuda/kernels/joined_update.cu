// The updates of many parameters in one launch. Compiled like update.cu, so that every card gives the same bits.

#include <cstring>

#include "backend/cuda/kernels/update.cuh"

namespace lockstep::cuda {

using ops::Adam, ops::PrepareUpdate, ops::RunningAverage, ops::Sgd;

namespace {

constexpr int64_t kElementsOfABlock = 16384;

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

  /// Calls rule(weight, first, second, gradient) for each element from `begin` on that is this block's, with its
  /// optional two values of state.
  template <class Rule>
  __device__ void update(int64_t begin, float* first, float* second, const Rule& rule) const {
    if (control[PrepareUpdate::kTaken] == 0) return;
    elements % 4 == 0 ? update_packs<4>(begin, first, second, rule) : update_packs<1>(begin, first, second, rule);
  }

  template <int N, class Rule>
  __device__ void update_packs(int64_t begin, float* first, float* second, const Rule& rule) const {
    in_batches<2>(
        {begin + threadIdx.x * N, std::min(elements, begin + kElementsOfABlock), kThreads * N},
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

// Each of the next three is a row of the table: one op with its tensors. operator() does one block's elements.

struct SgdRow {
  explicit SgdRow(const Launch& launch)
      : op(*launch.op.as<Sgd>()), parameter(op, launch), velocities(launch.out<float>(Sgd::kNewVelocity)) {}

  __device__ void operator()(int64_t begin) const {
    const formulas::SgdStep step{*parameter.learning_rate, parameter.control[PrepareUpdate::kGradientFactor],
                                 op.weight_decay, op.momentum, op.nesterov};
    parameter.update(begin, velocities, nullptr, [&](float& weight, float& velocity, float& /*none*/, float gradient) {
      step(weight, velocity, gradient);
    });
  }

  Sgd op;
  Parameter parameter;
  float* velocities;
  int64_t first_block = 0;
};

struct AdamRow {
  explicit AdamRow(const Launch& launch)
      : op(*launch.op.as<Adam>()),
        parameter(op, launch),
        number(op, launch),
        moments1(launch.out<float>(Adam::kNewMoment1)),
        moments2(launch.out<float>(Adam::kNewMoment2)) {}

  __device__ void operator()(int64_t begin) const {
    const formulas::AdamStep<Math> step(op, *parameter.learning_rate, parameter.control[PrepareUpdate::kGradientFactor],
                                        number.read());
    parameter.update(begin, moments1, moments2, step);
  }

  Adam op;
  Parameter parameter;
  StepNumber number;
  float* moments1;
  float* moments2;
  int64_t first_block = 0;
};

struct RunningAverageRow {
  explicit RunningAverageRow(const Launch& launch)
      : momentum(launch.op.as<RunningAverage>()->momentum),
        channels(launch.inputs[RunningAverage::kMean].elements()),
        moments(launch.in<float>(RunningAverage::kMoments)),
        control(launch.in<float>(RunningAverage::kControl)),
        mean(launch.out<float>(RunningAverage::kNewMean)),
        variance(launch.out<float>(RunningAverage::kNewVariance)) {}

  __device__ void operator()(int64_t begin) const {
    const float weight = moments[2 * channels];
    if (weight == 0 || control[PrepareUpdate::kTaken] == 0) return;
    const int64_t end = std::min(channels, begin + kElementsOfABlock);
    for (int64_t channel = begin + threadIdx.x; channel < end; channel += kThreads) {
      mean[channel] += (moments[channel] / weight - mean[channel]) * momentum;
      variance[channel] += (moments[channels + channel] / weight - variance[channel]) * momentum;
    }
  }

  float momentum;
  int64_t channels;
  const float* moments;
  const float* control;
  float* mean;
  float* variance;
  int64_t first_block = 0;
};

template <class Row>
KERNEL update_by_table(const Row* table, int rows) {
  int found = 0;
  for (int past = rows; past - found > 1;) {
    const int middle = (found + past) / 2;
    (table[middle].first_block <= blockIdx.x ? found : past) = middle;
  }
  Row row = table[found];
  row((blockIdx.x - row.first_block) * kElementsOfABlock);
}

template <class Row>
JoinedLaunch join_as(std::span<const Launch> launches) {
  std::vector<std::byte> table(launches.size() * sizeof(Row));
  int64_t blocks = 0;
  for (std::size_t index = 0; index < launches.size(); ++index) {
    Row row(launches[index]);
    row.first_block = blocks;
    blocks += ceil_div(launches[index].inputs.front().elements(), kElementsOfABlock);
    std::memcpy(&table[index * sizeof(Row)], &row, sizeof(Row));
  }
  return {std::move(table),
          [blocks, rows = static_cast<int>(launches.size())](const std::byte* on_device, cudaStream_t stream) {
            start(update_by_table<Row>, {blocks}, stream, reinterpret_cast<const Row*>(on_device), rows);
          }};
}

}  // namespace

JoinedLaunch join(std::span<const Launch> launches) {
  const Op& op = launches.front().op;
  if (is_one_of<Sgd>(op)) return join_as<SgdRow>(launches);
  return is_one_of<Adam>(op) ? join_as<AdamRow>(launches) : join_as<RunningAverageRow>(launches);
}

}  // namespace lockstep::cuda
