// Compiled without floating-point contraction, so that every instruction set gives the same bits.

#include "backend/cpu/simd/loops.h"
#include "lockstep/formulas/optimizer.h"

namespace lockstep::cpu {

using ops::Adafactor, ops::Adam, ops::PrepareUpdate, ops::CopyInto, ops::RunningAverage, ops::Sgd;

namespace {

/// The sum of term(pack)^2. Element i goes to running sum i % kSums, whatever the vector width.
template <class Term>
double sum_of_squares(int64_t begin, int64_t end, Term term) {
  constexpr int64_t kSums = 64;
  std::array<float, kSums> sums{};
  for (int64_t first = begin; first < end; first += kSums) {
    for_each_pack(first, min(first + kSums, end), [&](auto pack) {
      const Vec value = pack.masked(term(pack), 0);
      float* sum = &sums[pack.first - first];
      store(sum, load(sum) + value * value);
    });
  }
  double total = 0;
  for (const float sum : sums) total += sum;
  return total;
}

/// The sum of the squares of the launch's first input. The workspace has a sum for each block.
double sum_of_all_squares(const Launch& launch) {
  const auto* x = launch.in<float>(0);
  const int64_t elements = launch.inputs[0].elements();
  auto* block_sums = launch.scratch<double>();
  parallel_blocks(elements, kBlockElements, [=](int64_t begin, int64_t end) {
    block_sums[begin / kBlockElements] = sum_of_squares(begin, end, [=](auto pack) { return pack.load(x); });
  });
  double total = 0;
  for (int64_t block = 0; block < ceil_div(elements, kBlockElements); ++block) total += block_sums[block];
  return total;
}

template <class Self>
bool is_skipped(const Launch& launch) {
  return launch.in<float>(Self::kControl)[PrepareUpdate::kTaken] == 0;
}

template <class Self>
float gradient_factor_of(const Launch& launch) {
  return launch.in<float>(Self::kControl)[PrepareUpdate::kGradientFactor];
}

template <class Self>
int64_t step_number_of(const Launch& launch) {
  return formulas::step_number<PrepareUpdate>(launch.in<int64_t>(Self::kCounters), launch.in<int64_t>(Self::kStart));
}

/// Calls update(pack, weight, gradient) for a whole parameter, and writes the weight back in both precisions.
template <class Optimizer, class Update>
void update_weights(const Launch& launch, Update update) {
  if (is_skipped<Optimizer>(launch)) return;
  const auto* gradients = launch.in<float>(Optimizer::kGradient);
  auto* weights = launch.out<float>(Optimizer::kNewWeight);
  auto* working = launch.out<BFloat16>(Optimizer::kNewWorking);
  parallel_packs(launch.inputs[Optimizer::kWeight].elements(), [=](auto pack) {
    Vec weight = pack.load(weights);
    update(pack, weight, pack.load(gradients));
    pack.store(weights, weight);
    if (working != nullptr) pack.store(working, weight);
  });
}

}  // namespace

template <>
void run<kIsa>(const PrepareUpdate& op, const Launch& launch) {
  using Self = PrepareUpdate;
  formulas::decide_update<Self>(op.clip_norm, sum_of_all_squares(launch), *launch.in<float>(Self::kLoss),
                                *launch.in<float>(Self::kCount), launch.in<float>(Self::kLossScale),
                                launch.out<float>(Self::kNewControl), launch.out<int64_t>(Self::kNewCounters));
}

template <>
void run<kIsa>(const Sgd& op, const Launch& launch) {
  const formulas::SgdStep step{.learning_rate = *launch.in<float>(Sgd::kLearningRate),
                               .gradient_factor = gradient_factor_of<Sgd>(launch),
                               .weight_decay = op.weight_decay,
                               .momentum = op.momentum,
                               .nesterov = op.nesterov};
  auto* velocities = launch.out<float>(Sgd::kNewVelocity);
  update_weights<Sgd>(launch, [=](auto pack, Vec& weight, Vec gradient) {
    Vec velocity = velocities != nullptr ? pack.load(velocities) : Vec{};
    step(weight, velocity, gradient);
    if (velocities != nullptr) pack.store(velocities, velocity);
  });
}

template <>
void run<kIsa>(const Adam& op, const Launch& launch) {
  const formulas::AdamStep<Math> step(op, *launch.in<float>(Adam::kLearningRate), gradient_factor_of<Adam>(launch),
                                      step_number_of<Adam>(launch));
  auto* moments1 = launch.out<float>(Adam::kNewMoment1);
  auto* moments2 = launch.out<float>(Adam::kNewMoment2);
  update_weights<Adam>(launch, [=](auto pack, Vec& weight, Vec gradient) {
    Vec moment1 = pack.load(moments1);
    Vec moment2 = pack.load(moments2);
    step(weight, moment1, moment2, gradient);
    pack.store(moments1, moment1);
    pack.store(moments2, moment2);
  });
}

template <>
void run<kIsa>(const Adafactor& op, const Launch& launch) {
  using Self = Adafactor;
  if (is_skipped<Self>(launch)) return;
  const formulas::AdafactorStep step(step_number_of<Self>(launch));
  const int64_t rows = launch.inputs[Self::kRowMoments].elements();
  const int64_t columns = launch.inputs[Self::kColumnMoments].elements();
  auto* weights = launch.out<float>(Self::kNewWeight);
  auto* working = launch.out<BFloat16>(Self::kNewWorking);
  auto* row_moments = launch.out<float>(Self::kNewRowMoments);
  auto* column_moments = launch.out<float>(Self::kNewColumnMoments);
  const auto gradient = [=, summed = launch.in<float>(Self::kGradient), factor = gradient_factor_of<Self>(launch)](
                            auto pack, int64_t row) { return pack.load(summed + row * columns) * factor; };
  const auto direction = [=](auto pack, int64_t row) {
    return gradient(pack, row) / Math::sqrt(pack.load(column_moments));
  };

  constexpr int64_t kColumnsAtOnce = 256;
  parallel_blocks(columns, kColumnsAtOnce, [=](int64_t begin, int64_t end) {
    std::array<double, kColumnsAtOnce> squares{};
    for (int64_t row = 0; row < rows; ++row) {
      for_each_pack(begin, end, [&](auto pack) {
        const Vec square = gradient(pack, row) * gradient(pack, row);
        for (int lane = 0; lane < kLanes; ++lane) squares[pack.first - begin + lane] += square[lane];
      });
    }
    for (int64_t column = begin; column < end; ++column)
      step.move(column_moments[column], squares[column - begin], rows);
  });

  auto* row_sums = launch.scratch<double>();
  parallel_rows(rows, columns, [=](int64_t row) {
    step.move(row_moments[row], sum_of_squares(0, columns, [&](auto pack) { return gradient(pack, row); }), columns);
    row_sums[2 * row] = sum_of_squares(0, columns, [&](auto pack) { return pack.load(weights + row * columns); });
    row_sums[2 * row + 1] = sum_of_squares(0, columns, [&](auto pack) { return direction(pack, row); });
  });
  formulas::AdafactorStep::Totals totals;
  for (int64_t row = 0; row < rows; ++row) {
    totals.row_moments += row_moments[row];
    totals.weights += row_sums[2 * row];
    totals.directions += row_sums[2 * row + 1] / row_moments[row];
  }

  const auto scales =
      formulas::AdafactorStep::scales(totals, rows, columns, *launch.in<float>(Self::kLearningRate), op.weight_decay);
  parallel_rows(rows, columns, [=](int64_t row) {
    const float size = scales.of_row(row_moments[row]);
    for_each_pack(0, columns, [&](auto pack) {
      const Vec weight = pack.load(weights + row * columns) * scales.shrink - direction(pack, row) * size;
      pack.store(weights + row * columns, weight);
      if (working != nullptr) pack.store(working + row * columns, weight);
    });
  });
}

template <>
void run<kIsa>(const ops::AdamDirection& op, const Launch& launch) {
  using Self = ops::AdamDirection;
  const int64_t elements = launch.inputs[Self::kWeight].elements();
  auto* directions = launch.out<float>(Self::kDirection);
  if (is_skipped<Self>(launch)) return parallel_zero(directions, elements);
  const formulas::AdamDirectionStep<Math> step(op, gradient_factor_of<Self>(launch), step_number_of<Self>(launch));
  const auto* weights = launch.in<float>(Self::kWeight);
  const auto* gradients = launch.in<float>(Self::kGradient);
  auto* moments1 = launch.out<float>(Self::kNewMoment1);
  auto* moments2 = launch.out<float>(Self::kNewMoment2);
  parallel_packs(elements, [=](auto pack) {
    Vec moment1 = pack.load(moments1);
    Vec moment2 = pack.load(moments2);
    pack.store(directions, step(pack.load(weights), moment1, moment2, pack.load(gradients)));
    pack.store(moments1, moment1);
    pack.store(moments2, moment2);
  });
}

template <>
void run<kIsa>(const ops::MomentumDirection& op, const Launch& launch) {
  using Self = ops::MomentumDirection;
  const int64_t elements = launch.inputs[Self::kGradient].elements();
  auto* directions = launch.out<float>(Self::kDirection);
  if (is_skipped<Self>(launch)) return parallel_zero(directions, elements);
  const formulas::MomentumStep step{
      .gradient_factor = gradient_factor_of<Self>(launch), .momentum = op.momentum, .nesterov = op.nesterov};
  const auto* gradients = launch.in<float>(Self::kGradient);
  auto* means = launch.out<float>(Self::kNewMean);
  parallel_packs(elements, [=](auto pack) {
    Vec mean = pack.load(means);
    pack.store(directions, step(mean, pack.load(gradients)));
    pack.store(means, mean);
  });
}

template <>
void run<kIsa>(const ops::Descend& op, const Launch& launch) {
  using Self = ops::Descend;
  if (is_skipped<Self>(launch)) return;
  const formulas::DescentStep step(*launch.in<float>(Self::kLearningRate), op.weight_decay,
                                   launch.in<float>(Self::kWeightNorm), launch.in<float>(Self::kDirectionNorm));
  auto* weights = launch.out<float>(Self::kNewWeight);
  auto* working = launch.out<BFloat16>(Self::kNewWorking);
  with_element_type(launch.inputs[Self::kDirection], [&]<class T>(T) {
    const T* directions = launch.in<T>(Self::kDirection);
    parallel_packs(launch.inputs[Self::kWeight].elements(), [=](auto pack) {
      const Vec weight = step(pack.load(weights), pack.load(directions));
      pack.store(weights, weight);
      if (working != nullptr) pack.store(working, weight);
    });
  });
}

template <>
void run<kIsa>(const ops::Norm& /*op*/, const Launch& launch) {
  *launch.out<float>(ops::Norm::kNorm) = static_cast<float>(__builtin_sqrt(sum_of_all_squares(launch)));
}

template <>
void run<kIsa>(const ops::Divide& op, const Launch& launch) {
  using Self = ops::Divide;
  const auto* x = launch.in<float>(Self::kX);
  const float divisor = max(*launch.in<float>(Self::kDivisor), op.least);
  with_element_type(launch.outputs[Self::kY], [&]<class T>(T) {
    T* y = launch.out<T>(Self::kY);
    parallel_packs(launch.inputs[Self::kX].elements(), [=](auto pack) { pack.store(y, pack.load(x) / divisor); });
  });
}

template <>
void run<kIsa>(const ops::MovingAverage& op, const Launch& launch) {
  using Self = ops::MovingAverage;
  if (is_skipped<Self>(launch)) return;
  const formulas::AverageStep step(op.rate, launch.in<float>(Self::kBegun));
  const auto* x = launch.in<float>(Self::kX);
  auto* average = launch.out<float>(Self::kNewAverage);
  parallel_packs(launch.inputs[Self::kX].elements(),
                 [=](auto pack) { pack.store(average, step(pack.load(average), pack.load(x))); });
}

template <>
void run<kIsa>(const RunningAverage& op, const Launch& launch) {
  const int64_t channels = launch.inputs[RunningAverage::kMean].elements();
  const auto* moments = launch.in<float>(RunningAverage::kMoments);
  const float weight = moments[2 * channels];
  if (weight == 0 || is_skipped<RunningAverage>(launch)) return;

  const auto move_towards = [&](float* running, const float* weighted) {
    for_each_pack(0, channels, [&](auto pack) {
      pack.store(running, pack.load(running) + (pack.load(weighted) / weight - pack.load(running)) * op.momentum);
    });
  };
  move_towards(launch.out<float>(RunningAverage::kNewMean), moments);
  move_towards(launch.out<float>(RunningAverage::kNewVariance), moments + channels);
}

template <>
void run<kIsa>(const CopyInto& /*op*/, const Launch& launch) {
  with_element_type(launch.inputs[CopyInto::kSource], [&]<class From>(From) {
    with_element_type(launch.outputs[CopyInto::kNewTarget], [&]<class To>(To) {
      const From* source = launch.in<From>(CopyInto::kSource);
      To* target = launch.out<To>(CopyInto::kNewTarget);
      parallel_packs(launch.inputs[CopyInto::kSource].elements(),
                     [=](auto pack) { pack.store(target, pack.load(source)); });
    });
  });
}

template <>
void run<kIsa>(const ops::BlockNorms& /*op*/, const Launch& launch) {
  using Self = ops::BlockNorms;
  const int64_t elements = launch.inputs[Self::kX].elements();
  auto* norms = launch.out<float>(Self::kNorms);
  with_element_type(launch.inputs[Self::kX], [&]<class T>(T) {
    const T* x = launch.in<T>(Self::kX);
    parallel_blocks(elements, Self::kBlock, [=](int64_t begin, int64_t end) {
      const double squares = sum_of_squares(begin, end, [=](auto pack) { return pack.load(x); });
      norms[begin / Self::kBlock] = static_cast<float>(__builtin_sqrt(squares));
    });
  });
}

}  // namespace lockstep::cpu
