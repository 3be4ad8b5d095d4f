#include "lockstep/ops/update.h"

#include <algorithm>
#include <optional>

#include "selftest/families.h"

namespace lockstep::selftest {
namespace {

using ops::Adafactor, ops::Adam, ops::PrepareUpdate, ops::CopyInto, ops::RunningAverage, ops::Sgd;

void prepare_update(Call& call) {
  using Self = PrepareUpdate;
  const double scale = call.has(Self::kLossScale) ? call.in[Self::kLossScale][0].value : 1;
  const double count = scale * std::max(call.in[Self::kCount][0].value, 1.0);
  double squares = 0;
  for (const Real& gradient : call.in[Self::kGradients]) squares += std::pow(gradient.value / count, 2);
  const double norm = std::sqrt(squares);
  const double clip_norm = call.op<Self>().clip_norm;
  const bool taken = std::isfinite(norm) && std::isfinite(call.in[Self::kLoss][0].value);

  Reals& control = call.out[Self::kNewControl];
  control[Self::kGradientNorm] = norm;
  control[Self::kGradientFactor] = (clip_norm > 0 ? std::min(1.0, clip_norm / (norm + 1e-6)) : 1) / count;
  control[Self::kTaken] = taken ? 1 : 0;
  const Reals& counters = call.in[Self::kCounters];
  call.out[Self::kNewCounters][Self::kUpdates] = counters[Self::kUpdates] + (taken ? 1 : 0);
  call.out[Self::kNewCounters][Self::kSkipsInARow] = taken ? 0 : counters[Self::kSkipsInARow] + 1;
}

/// Starts each output as the input that it updates, and returns whether the step is taken.
bool begin_step(Call& call, int control) {
  for (const Alias& alias : call.node.op.aliases()) call.out[alias.output] = call.in[alias.input];
  return call.in[control][PrepareUpdate::kTaken].value != 0;
}

template <class Self>
double step_number_in(const Call& call) {
  const int64_t earlier = call.has(Self::kStart) ? call.integer(Self::kStart) : 0;
  return static_cast<double>(call.integer(Self::kCounters, PrepareUpdate::kUpdates) - earlier);
}

/// Moves Adam's moments, and returns its step for a rate of 1.
Real adam_quotient(const Adam& op, double step, const Real& gradient, Real& m, Real& v) {
  m = op.beta1 * m + (1 - op.beta1) * gradient;
  v = op.beta2 * v + (1 - op.beta2) * gradient * gradient;
  const Real m_hat = m / (1 - std::pow(op.beta1, step));
  const Real v_hat = v / (1 - std::pow(op.beta2, step));
  return m_hat / (sqrt(v_hat) + op.epsilon);
}

void sgd(Call& call) {
  if (!begin_step(call, Sgd::kControl)) return;
  const auto& op = call.op<Sgd>();
  const Real factor = call.in[Sgd::kControl][PrepareUpdate::kGradientFactor];
  Reals& weight = call.out[Sgd::kNewWeight];
  for (std::size_t i = 0; i < weight.size(); ++i) {
    Real direction = factor * call.in[Sgd::kGradient][i] + op.weight_decay * weight[i];
    if (op.momentum > 0) {
      Real& velocity = call.out[Sgd::kNewVelocity][i];
      velocity = op.momentum * velocity + direction;
      direction = op.nesterov ? direction + op.momentum * velocity : velocity;
    }
    weight[i] = weight[i] - call.in[Sgd::kLearningRate][0] * direction;
  }
  if (call.has(Sgd::kWorking)) call.out[Sgd::kNewWorking] = weight;
}

void adam(Call& call) {
  if (!begin_step(call, Adam::kControl)) return;
  const auto& op = call.op<Adam>();
  const Real rate = call.in[Adam::kLearningRate][0];
  const double step = step_number_in<Adam>(call);
  Reals& weight = call.out[Adam::kNewWeight];
  for (std::size_t i = 0; i < weight.size(); ++i) {
    Real gradient = call.in[Adam::kControl][PrepareUpdate::kGradientFactor] * call.in[Adam::kGradient][i];
    if (op.decoupled_decay) {
      weight[i] = weight[i] - rate * op.weight_decay * weight[i];
    } else {
      gradient += op.weight_decay * weight[i];
    }
    weight[i] = weight[i] - rate * adam_quotient(op, step, gradient, call.out[Adam::kNewMoment1][i],
                                                 call.out[Adam::kNewMoment2][i]);
  }
  if (call.has(Adam::kWorking)) call.out[Adam::kNewWorking] = weight;
}

void adafactor(Call& call) {
  using Self = Adafactor;
  if (!begin_step(call, Self::kControl)) return;
  Reals& weight = call.out[Self::kNewWeight];
  Reals& of_row = call.out[Self::kNewRowMoments];
  Reals& of_column = call.out[Self::kNewColumnMoments];
  const std::size_t columns = of_column.size();
  const std::size_t size = of_row.size() * columns;
  const auto mean_of = [](std::size_t count, const auto& term) {
    double sum = 0;
    for (std::size_t i = 0; i < count; ++i) sum += term(i);
    return sum / static_cast<double>(count);
  };
  const auto gradient = [&](std::size_t i) {
    return (call.in[Self::kControl][PrepareUpdate::kGradientFactor] * call.in[Self::kGradient][i]).value;
  };
  const auto square = [&](std::size_t row, std::size_t column) {
    return std::pow(gradient(row * columns + column), 2) + 1e-30;
  };

  const double decay = 1 - std::pow(step_number_in<Self>(call), -0.8);
  for (std::size_t row = 0; row < of_row.size(); ++row) {
    of_row[row] = decay * of_row[row] + (1 - decay) * mean_of(columns, std::bind_front(square, row));
  }
  for (std::size_t column = 0; column < columns; ++column) {
    of_column[column] = decay * of_column[column] +
                        (1 - decay) * mean_of(of_row.size(), [&](std::size_t row) { return square(row, column); });
  }

  const double mean_row = mean_of(of_row.size(), [&](std::size_t row) { return of_row[row].value; });
  const auto direction = [&](std::size_t i) {
    return gradient(i) / sqrt(of_row[i / columns] / mean_row * of_column[i % columns]).value;
  };
  const double clip = std::max(1.0, std::sqrt(mean_of(size, [&](std::size_t i) { return std::pow(direction(i), 2); })));
  const double scale =
      std::max(1e-3, std::sqrt(mean_of(size, [&](std::size_t i) { return std::pow(weight[i].value, 2); })));
  const Real rate = scale * call.in[Self::kLearningRate][0];
  for (std::size_t i = 0; i < size; ++i) {
    weight[i] = weight[i] - rate * (call.op<Self>().weight_decay * weight[i] + direction(i) / clip);
    if (call.has(Self::kWorking)) call.out[Self::kNewWorking][i] = weight[i];
  }
}

void adam_direction(Call& call) {
  using Self = ops::AdamDirection;
  if (!begin_step(call, Self::kControl)) return;
  const auto& op = call.op<Self>();
  Reals& direction = call.out[Self::kDirection];
  for (std::size_t i = 0; i < direction.size(); ++i) {
    const Real gradient = call.in[Self::kControl][PrepareUpdate::kGradientFactor] * call.in[Self::kGradient][i];
    direction[i] = op.weight_decay * call.in[Self::kWeight][i] + adam_quotient(op.adam, step_number_in<Self>(call),
                                                                               gradient, call.out[Self::kNewMoment1][i],
                                                                               call.out[Self::kNewMoment2][i]);
  }
}

void momentum_direction(Call& call) {
  using Self = ops::MomentumDirection;
  if (!begin_step(call, Self::kControl)) return;
  const auto& op = call.op<Self>();
  Reals& mean = call.out[Self::kNewMean];
  for (std::size_t i = 0; i < mean.size(); ++i) {
    const Real gradient = call.in[Self::kControl][PrepareUpdate::kGradientFactor] * call.in[Self::kGradient][i];
    mean[i] = gradient + op.momentum * (mean[i] - gradient);
    call.out[Self::kDirection][i] = op.nesterov ? gradient + op.momentum * (mean[i] - gradient) : mean[i];
  }
}

void descend(Call& call) {
  using Self = ops::Descend;
  if (!begin_step(call, Self::kControl)) return;
  double ratio =
      call.has(Self::kWeightNorm) ? (call.in[Self::kWeightNorm][0] / call.in[Self::kDirectionNorm][0]).value : 1;
  if (ratio == 0 || !std::isfinite(ratio)) ratio = 1;
  Reals& weight = call.out[Self::kNewWeight];
  for (std::size_t i = 0; i < weight.size(); ++i) {
    const Real step = call.op<Self>().weight_decay * weight[i] + ratio * call.in[Self::kDirection][i];
    weight[i] = weight[i] - call.in[Self::kLearningRate][0] * step;
  }
  if (call.has(Self::kWorking)) call.out[Self::kNewWorking] = weight;
}

void whole_norm(Call& call) {
  Real squares;
  for (const Real& x : call.in[ops::Norm::kX]) squares += x * x;
  call.out[ops::Norm::kNorm][0] = sqrt(squares);
}

void divide(Call& call) {
  using Self = ops::Divide;
  const double divisor = std::max<double>(call.in[Self::kDivisor][0].value, call.op<Self>().least);
  Reals& y = call.out[Self::kY];
  for (std::size_t i = 0; i < y.size(); ++i) y[i] = call.in[Self::kX][i] / divisor;
}

void moving_average(Call& call) {
  using Self = ops::MovingAverage;
  if (!begin_step(call, Self::kControl)) return;
  const double rate = call.has(Self::kBegun) && call.in[Self::kBegun][0].value == 0 ? 1 : call.op<Self>().rate;
  Reals& average = call.out[Self::kNewAverage];
  for (std::size_t i = 0; i < average.size(); ++i) average[i] = (1 - rate) * average[i] + rate * call.in[Self::kX][i];
}

void running_average(Call& call) {
  using Self = RunningAverage;
  const Reals& moments = call.in[Self::kMoments];
  if (!begin_step(call, Self::kControl) || moments.back().value == 0) return;
  const double momentum = call.op<Self>().momentum;
  std::size_t next = 0;
  for (const int slot : {Self::kNewMean, Self::kNewVariance}) {
    for (Real& running : call.out[slot]) {
      running = (1 - momentum) * running + momentum * moments[next++] / moments.back();
    }
  }
}

void block_norms(Call& call) {
  Reals& norms = call.out[ops::BlockNorms::kNorms];
  for (std::size_t i = 0; i < call.in[0].size(); ++i)
    norms[i / ops::BlockNorms::kBlock] += call.in[0][i] * call.in[0][i];
  for (Real& norm : norms) norm = sqrt(norm);
}

void copy_into(Call& call) { call.out[CopyInto::kNewTarget] = call.in[CopyInto::kSource]; }

/// What an optimizer's case starts from. PrepareUpdate runs first, as it does in training.
struct Step {
  int64_t size = 37;
  double count = 8;
  float clip_norm = 0;
  double updates = 4;  ///< Before this step.
  double loss = 2.5;
  double last_gradient = 1;
  double start = 0;  ///< The updates before the optimizer's state began. With 0, that input is left out.
};

Value start_input(Example& example, const Step& step) {
  return step.start > 0 ? example.input("start", i64({1}), cycle({step.start})) : Value{};
}

struct Prepared {
  Value gradient;
  Value control;
  Value counters;
};

Prepared prepare(Example& example, const Step& step) {
  const Filler gradients = [step](int64_t index, double z) {
    return index + 1 < step.size ? 8 * z : step.last_gradient;
  };
  const Value gradient = example.input("gradient", f32({step.size}), gradients);
  const Value loss = example.input("loss", f32({1}), cycle({step.loss}));
  const Value count = example.input("count", f32({1}), cycle({step.count}));
  const Value control = example.input("control", f32({PrepareUpdate::kControls}));
  const Value counters = example.input("counters", i64({PrepareUpdate::kCounterCount}), cycle({step.updates, 2}));
  const std::vector<Value> outputs =
      example.emit_all(Op(PrepareUpdate{step.clip_norm}), {gradient, loss, count, control, counters});
  example.output("control", outputs[PrepareUpdate::kNewControl]);
  example.output("counters", outputs[PrepareUpdate::kNewCounters]);
  return {gradient, outputs[PrepareUpdate::kNewControl], outputs[PrepareUpdate::kNewCounters]};
}

/// The inputs that both optimizers begin with. The rate is large, so that the step is not lost beside the weight.
std::vector<Value> optimizer_inputs(Example& example, const Prepared& prepared) {
  const Shape& shape = prepared.gradient.shape();
  const Value weight = example.input("weight", f32(shape));
  const Value working =
      example.precision() == DType::kBF16 ? example.input("working", example.working(shape)) : Value{};
  const Value rate = example.input("learning_rate", f32({1}), cycle({0.3}));
  return {weight, working, prepared.gradient, rate, prepared.control};
}

void output_present(Example& example, const std::vector<Value>& values, std::initializer_list<const char*> names) {
  for (std::size_t slot = 0; slot < values.size(); ++slot) {
    if (values[slot]) example.output(names.begin()[slot], values[slot]);
  }
}

auto sgd_case(const Sgd& op, const Step& step = {}) {
  return [=](Example& example) {
    std::vector<Value> inputs = optimizer_inputs(example, prepare(example, step));
    if (op.momentum > 0) inputs.push_back(example.input("velocity", f32({step.size})));
    output_present(example, example.emit_all(Op(op), inputs), {"weight", "working", "velocity"});
  };
}

auto adam_case(const Adam& op, const Step& step = {}) {
  return [=](Example& example) {
    const Prepared prepared = prepare(example, step);
    std::vector<Value> inputs = optimizer_inputs(example, prepared);
    inputs.push_back(prepared.counters);
    inputs.push_back(example.input("moment1", f32({step.size}), step.updates > 0 ? normal() : cycle({0})));
    inputs.push_back(example.input("moment2", f32({step.size}), step.updates > 0 ? above(0.01) : cycle({0})));
    inputs.push_back(start_input(example, step));
    output_present(example, example.emit_all(Op(op), inputs), {"weight", "working", "moment1", "moment2"});
  };
}

auto adafactor_case(int64_t rows, int64_t columns, const Step& step, double moments = 1) {
  return [=](Example& example) {
    const Prepared prepared = prepare(example, step);
    std::vector<Value> inputs = optimizer_inputs(example, prepared);
    inputs.push_back(prepared.counters);
    const Filler positive = [=](int64_t /*index*/, double z) { return moments * std::abs(z); };
    inputs.push_back(example.input("row_moments", f32({rows}), positive));
    inputs.push_back(example.input("column_moments", f32({columns}), positive));
    inputs.push_back(start_input(example, step));
    output_present(example, example.emit_all(Op(Adafactor{0.1F}), inputs),
                   {"weight", "working", "row_moments", "column_moments"});
  };
}

auto adam_direction_case(const Step& step) {
  return [=](Example& example) {
    const Prepared prepared = prepare(example, step);
    const Value weight = example.input("weight", f32({step.size}));
    const Value moment1 = example.input("moment1", f32({step.size}));
    const Value moment2 = example.input("moment2", f32({step.size}), above(0.01));
    const Op op(ops::AdamDirection{.adam = {.beta1 = 0.8, .epsilon = 0.01F}, .weight_decay = 0.1F});
    output_present(example,
                   example.emit_all(op, {weight, prepared.gradient, prepared.control, prepared.counters, moment1,
                                         moment2, start_input(example, step)}),
                   {"direction", "moment1", "moment2"});
  };
}

auto momentum_direction_case(bool nesterov, const Step& step) {
  return [=](Example& example) {
    const Prepared prepared = prepare(example, step);
    const Value mean = example.input("mean", f32({step.size}));
    output_present(
        example,
        example.emit_all(Op(ops::MomentumDirection{0.8F, nesterov}), {prepared.gradient, prepared.control, mean}),
        {"direction", "mean"});
  };
}

/// `norms` are the weight's and the direction's, or none.
auto descend_case(const std::vector<double>& norms, const Step& step) {
  return [=](Example& example) {
    std::vector<Value> inputs = optimizer_inputs(example, prepare(example, step));
    inputs[ops::Descend::kDirection] =
        example.input("direction", norms.empty() ? example.working({step.size}) : f32({step.size}));
    if (!norms.empty()) {
      inputs.push_back(example.input("weight_norm", f32({1}), cycle({norms[0]})));
      inputs.push_back(example.input("direction_norm", f32({1}), cycle({norms[1]})));
    }
    output_present(example, example.emit_all(Op(ops::Descend{0.1F}), inputs), {"weight", "working"});
  };
}

auto divide_by_norm_case(int64_t size, double deviation) {
  return [=](Example& example) {
    const Value x = example.input("x", f32({size}), normal(0, deviation));
    const Value norm = example.emit(Op(ops::Norm{}), {x});
    example.output("norm", norm);
    example.output("y", example.emit(Op(ops::Divide{1e-7F, example.precision()}), {x, norm}));
  };
}

auto moving_average_case(std::optional<double> begun, const Step& step) {
  return [=](Example& example) {
    const Value control = prepare(example, step).control;
    const Value average = example.input("average", f32({step.size}));
    const Value x = example.input("x", f32({step.size}));
    const Value flag = begun ? example.input("begun", f32({1}), cycle({*begun})) : Value{};
    example.output("average", example.emit(Op(ops::MovingAverage{0.25F}), {average, x, control, flag}));
  };
}

auto running_average_case(int64_t channels, double weight, const Step& step = {}) {
  return [=](Example& example) {
    const Value control = prepare(example, step).control;
    const Value mean = example.input("mean", f32({channels}));
    const Value variance = example.input("variance", f32({channels}), above(0));
    const Filler sums = [=](int64_t index, double z) { return weight * (index < 2 * channels ? std::abs(z) : 1); };
    const Value moments = example.input("moments", f32({2 * channels + 1}), sums);
    output_present(example, example.emit_all(Op(RunningAverage{0.1F}), {mean, variance, moments, control}),
                   {"mean", "variance"});
  };
}

auto copy_case(DType dtype, int64_t size) {
  return [=](Example& example) {
    const Value target = example.input("target", {dtype, {size}});
    example.output("target", example.emit(Op(CopyInto{}), {target, example.input("source", example.working({size}))}));
  };
}

auto block_norms_case(int64_t size) {
  return [=](Example& example) {
    example.output("norms", example.emit(Op(ops::BlockNorms{}), {example.input("x", example.working({size}))}));
  };
}

}  // namespace

void add_update(Table& table) {
  table.define(PrepareUpdate::kName, prepare_update);
  table.define(Sgd::kName, sgd);
  table.define(Adam::kName, adam);
  table.define(Adafactor::kName, adafactor);
  table.define(ops::AdamDirection::kName, adam_direction);
  table.define(ops::MomentumDirection::kName, momentum_direction);
  table.define(ops::Descend::kName, descend);
  table.define(ops::Norm::kName, whole_norm);
  table.define(ops::Divide::kName, divide);
  table.define(ops::MovingAverage::kName, moving_average);
  table.define(RunningAverage::kName, running_average);
  table.define(CopyInto::kName, copy_into);
  table.define(ops::BlockNorms::kName, block_norms);

  constexpr Tolerance kFewRoundings{.arithmetic = 1e-6};  // About 16 of 2^-24 each.
  const auto add = [&](const char* name, std::function<void(Example&)> build) {
    table.add(name, std::move(build), kFewRoundings);
  };
  const Sgd nesterov{.momentum = 0.9F, .nesterov = true, .weight_decay = 0.1F};
  add("update/sgd", sgd_case({}, {.size = 1}));
  add("update/sgd_decay", sgd_case({.weight_decay = 0.1F}));
  add("update/sgd_momentum", sgd_case({.momentum = 0.9F}));
  add("update/sgd_nesterov_large", sgd_case(nesterov, {.size = 50021, .clip_norm = 100}));
  add("update/sgd_aligned", sgd_case(nesterov, {.size = 9240, .clip_norm = 100}));
  add("update/sgd_clipped", sgd_case(nesterov, {.clip_norm = 1}));
  add("update/sgd_below_clip", sgd_case(nesterov, {.clip_norm = 50}));
  add("update/sgd_count_0", sgd_case(nesterov, {.count = 0}));
  add("update/sgd_skips_nan_gradient", sgd_case(nesterov, {.last_gradient = kNaN}));
  add("update/sgd_skips_infinite_loss", sgd_case(nesterov, {.loss = kInfinity}));

  const Adam adamw{.beta1 = 0.8, .beta2 = 0.95, .epsilon = 0.01F, .weight_decay = 0.1F, .decoupled_decay = true};
  add("update/adam_first_step", adam_case({}, {.updates = 0, .last_gradient = 0}));
  add("update/adam_coupled_decay", adam_case({.weight_decay = 0.1F}));
  add("update/adam_late_step", adam_case({}, {.updates = 1234}));
  add("update/adam_late_start", adam_case({}, {.updates = 1234, .start = 1232}));
  add("update/adamw_large", adam_case(adamw, {.size = 50021, .clip_norm = 100}));
  add("update/adamw_aligned", adam_case(adamw, {.size = 9240, .clip_norm = 100}));
  add("update/adamw_skips_infinite_gradient", adam_case(adamw, {.clip_norm = 1, .last_gradient = -kInfinity}));
  add("update/adamw_skips_first_step", adam_case(adamw, {.updates = 0, .loss = kNaN}));

  add("update/adafactor_first_step", adafactor_case(1, 37, {.updates = 0, .last_gradient = 0}, /*moments=*/0));
  add("update/adafactor_clipped", adafactor_case(7, 5, {.size = 35, .updates = 123456}, /*moments=*/0.01));
  add("update/adafactor_padded", adafactor_case(67, 301, {.size = 70 * 301}, /*moments=*/4));
  add("update/adafactor_skips", adafactor_case(7, 5, {.size = 35, .loss = kNaN}));
  add("update/adafactor_late_start", adafactor_case(7, 5, {.size = 35, .updates = 1234, .start = 1232}));

  add("update/adam_direction_large", adam_direction_case({.size = 17021, .clip_norm = 100}));
  add("update/adam_direction_aligned_late_start", adam_direction_case({.size = 1240, .updates = 1234, .start = 1232}));
  add("update/adam_direction_skips", adam_direction_case({.last_gradient = kNaN}));
  add("update/momentum_direction_large", momentum_direction_case(/*nesterov=*/true, {.size = 17021, .clip_norm = 100}));
  add("update/momentum_direction_aligned", momentum_direction_case(/*nesterov=*/false, {.size = 1240}));
  add("update/momentum_direction_skips", momentum_direction_case(/*nesterov=*/true, {.last_gradient = kNaN}));
  add("update/descend_large", descend_case({}, {.size = 17021}));
  add("update/descend_aligned", descend_case({}, {.size = 1240}));
  add("update/descend_by_ratio", descend_case({3, 2}, {.size = 1240}));
  add("update/descend_from_zero", descend_case({0, 2}, {}));
  add("update/descend_without_direction", descend_case({3, 0}, {}));
  add("update/descend_skips", descend_case({}, {.loss = kNaN}));
  add("update/divide_by_norm_large", divide_by_norm_case(33013, 3));
  add("update/divide_by_norm_aligned", divide_by_norm_case(1240, 1e-3));
  add("update/divide_by_least", divide_by_norm_case(37, 1e-10));
  add("update/moving_average_large", moving_average_case(1, {.size = 17021}));
  add("update/moving_average_aligned", moving_average_case({}, {.size = 1240}));
  add("update/moving_average_first", moving_average_case(0, {}));
  add("update/moving_average_skips", moving_average_case(0, {.loss = kNaN}));
  add("update/running_average", running_average_case(531, 24));
  add("update/running_average_weight_0", running_average_case(19, 0));
  add("update/running_average_skips", running_average_case(19, 24, {.loss = kNaN}));
  add("update/block_norms", block_norms_case(9 * ops::BlockNorms::kBlock));
  add("update/block_norms_short_end", block_norms_case(ops::BlockNorms::kBlock + 37));
  table.add("update/copy_into_bf16", copy_case(DType::kBF16, 33013), {.arithmetic = 0});
  table.add("update/copy_into_f32", copy_case(DType::kF32, 1032), {.arithmetic = 0});
}

}  // namespace lockstep::selftest
