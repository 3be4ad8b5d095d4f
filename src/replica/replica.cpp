#include "lockstep/replica/replica.h"

#include <algorithm>
#include <cmath>
#include <iterator>

#include "lockstep/compile/step_sums.h"
#include "lockstep/core/activity.h"
#include "lockstep/core/stopwatch.h"
#include "lockstep/nn/batch.h"
#include "lockstep/ops/loss_scale.h"
#include "lockstep/ops/update.h"
#include "lockstep/optim/optimizer.h"
#include "lockstep/plan/step_work.h"
#include "lockstep/tasks/padding.h"

namespace lockstep {

Replica::Replica(const Task& task, const JobPlan& plan, Backend& backend, const Cluster& cluster,
                 const ReplicaOptions& options)
    : task_(task),
      plan_(plan),
      cluster_(cluster),
      loader_threads_(options.loader_threads),
      executor_(backend, plan.states.bytes(), plan.arena_bytes, options.poison_dead_memory),
      update_(load(plan.update)),
      round_weights_(executor_.load(plan.round_weights)) {
  for (const LengthBucketPrograms& bucket : plan.length_buckets) {
    length_buckets_.push_back({load(bucket.accumulate), load(bucket.accumulate_and_reduce),
                               load(bucket.gather_and_accumulate),
                               work_of(bucket.accumulate_and_reduce, backend).flops});
  }
  for (const Program& program : plan.evaluate) evaluate_.push_back(load(program));
}

void Replica::begin_next_phase() {
  seek(phase_ + 1, 0);
  const std::vector<std::byte> zeros(kMebibyte);
  for (const State& state : plan_.states) {
    if (state.kind != StateKind::kOptimizer) continue;
    const int64_t element_bytes = size_of(state.type.dtype);
    const ElementRange own = state.own_elements();
    for (int64_t first = own.begin; first < own.end; first += kMebibyte / element_bytes)
      executor_.write(state, std::span(zeros).first(std::min(kMebibyte, (own.end - first) * element_bytes)), first);
  }
}

void Replica::seek(int64_t phase, int64_t data_position) {
  phase_ = phase;
  data_position_ = data_position;
  batches_.reset();
}

void Replica::step(double learning_rate, std::vector<LaunchTime>* times,
                   const std::function<void(const LengthBucketPrograms&)>& before_update) {
  const auto run = [times](Executable& program) {
    if (times == nullptr) return program.run();
    std::ranges::move(program.run_timed(), std::back_inserter(*times));
  };
  const TrainConfig& config = task_.config.train;
  const BatchSplit split = split_of(config.batch_size);
  if (!batches_) {
    batches_.emplace(task_.train_data(phase_), task_.data.layout, split, data_position_, config.seed, loader_threads_);
  }

  send(nn::kStepPosition, std::as_bytes(std::span(&data_position_, 1)));
  if (config.reproducible) executor_.write_scalar<int64_t>(plan_.states.at(kSumsOverflow), 0);
  std::exception_ptr failure;
  for (int64_t index = 0; index < split.micro_batches(); ++index) {
    const Stopwatch wait;
    const Batch& batch = batches_->next(failure);
    const double waited = wait.seconds();
    if (times != nullptr) times->push_back({"data", kWaitForData, waited});
    const LoadedPrograms& bucket = length_buckets_[upload(batch).length_bucket];
    effort_ = {effort_.flops + bucket.flops, effort_.seconds_for_data + waited};
    executor_.write_scalar<std::int32_t>(plan_.states.at(kRestartSums), index == 0 ? 1 : 0);
    const bool gathers = index == 0 && plan_.options.sharding.level == Sharding::Level::kOptimizer;
    Executable& early = gathers ? *bucket.gather_and_accumulate : *bucket.accumulate;
    run(index + 1 < split.micro_batches() ? early : *bucket.accumulate_and_reduce);
    if (before_update && index + 1 == split.micro_batches()) before_update(plan_.length_buckets[batch.length_bucket]);
  }
  share_failure(failure);
  executor_.write_scalar(plan_.states.at(kLearningRate), static_cast<float>(learning_rate));
  run(*update_);
  data_position_ += config.batch_size;
}

StepOutcome Replica::last_step() {
  const StateTable& states = plan_.states;
  const auto count = executor_.read_scalar<float>(states.at(kStepCount));
  std::optional<double> loss_scale;
  if (const State* state = states.find(kLossScale)) {
    const auto doublings = executor_.read_scalar<int64_t>(*state, ops::LossScale::kDoublings);
    loss_scale = std::exp2(ops::LossScale::kFirstExponent + doublings);
  }
  return {executor_.read_scalar<float>(states.at(kStepLoss)) / count,
          executor_.read_scalar<float>(states.at(kUpdateControl), ops::PrepareUpdate::kGradientNorm),
          executor_.read_scalar<int64_t>(states.at(kUpdateCounters), ops::PrepareUpdate::kSkipsInARow),
          count == 0,
          executor_.read_scalar<int64_t>(states.at(kUpdateCounters), ops::PrepareUpdate::kUpdates),
          loss_scale};
}

MetricSums Replica::last_metrics() {
  MetricSums sums{.count = executor_.read_scalar<float>(plan_.states.at(kStepCount))};
  for (const std::string& name : plan_.step_metric_names) {
    const State& state = plan_.states.at(step_metric_name(name));
    std::vector<float> values(state.logical_shape.elements());
    executor_.read_floats(state, values);
    sums.metrics.emplace_back(name, std::vector<double>(values.begin(), values.end()));
  }
  return sums;
}

std::optional<std::string> Replica::find_non_finite_layer() {
  const TrainConfig& config = task_.config.train;
  const BatchSplit split = split_of(config.batch_size);
  BatchStream batches(task_.train_data(phase_), task_.data.layout, split, data_position_ - config.batch_size,
                      config.seed);
  executor_.write_scalar<std::int32_t>(plan_.states.at(kRestartSums), 1);
  const int64_t most_micro_batches = cluster_.max(split.micro_batches());
  for (int64_t index = 0; index < most_micro_batches; ++index) {
    const Batch* batch = nullptr;
    cluster_.together([&] {
      if (index < split.micro_batches()) batch = &upload(batches.next());
    });
    std::optional<std::string> own;
    if (batch != nullptr) own = executor_.find_non_finite(plan_.length_buckets[batch->length_bucket].replayed());
    for (const std::string& layer : cluster_.gather(own.value_or(""))) {
      if (!layer.empty()) return layer;
    }
  }
  return {};
}

Replica::Replay Replica::replay(int64_t index) {
  const TrainConfig& config = task_.config.train;
  const int64_t micro_batch_size = plan_.options.micro_batch_size;
  // With a rank for each micro-batch, the first that rank `index` reads is the wanted one.
  const auto count = static_cast<int>(ceil_div(config.batch_size, micro_batch_size));
  const BatchSplit split{config.batch_size, micro_batch_size, count, static_cast<int>(index % count)};
  BatchStream batches(task_.train_data(phase_), task_.data.layout, split, data_position_, config.seed, loader_threads_);
  Digest inputs;
  std::size_t length_bucket = 0;
  cluster_.together([&] {
    const Batch& batch = upload(batches.next());
    for (const Field& field : batch.samples.layout().fields) inputs.add(batch.samples.all<std::byte>(field.name));
    length_bucket = batch.length_bucket;
    std::unique_ptr<Executable>& loaded = length_buckets_[length_bucket].replay;
    if (!loaded) loaded = executor_.load(plan_.length_buckets[length_bucket].replayed());
  });
  send(nn::kStepPosition, std::as_bytes(std::span(&data_position_, 1)));
  if (config.reproducible) executor_.write_scalar<int64_t>(plan_.states.at(kSumsOverflow), 0);
  executor_.write_scalar<std::int32_t>(plan_.states.at(kRestartSums), 1);
  length_buckets_[length_bucket].replay->run();
  return {inputs.crc32, checksum_of_gradients(plan_.length_buckets[length_bucket].replayed())};
}

std::uint32_t Replica::checksum_of_gradients(const Program& replayed) {
  Digest gradients;
  std::vector<std::byte> piece;
  for (const std::string& name : plan_.summed_states) {
    const State& state = plan_.states.at(name);
    const int64_t bytes = state.logical_type().bytes();
    for (int64_t offset = 0; offset < bytes; offset += 4 * kMebibyte) {
      piece.resize(std::min(4 * kMebibyte, bytes - offset));
      executor_.read(state, piece, offset / size_of(state.type.dtype));
      gradients.add(piece);
      activity::pulse();
    }
  }
  for (std::size_t result = 0; result < replayed.results.size(); ++result) {
    const std::vector<float> values = executor_.read_floats(replayed, result);
    gradients.add(std::as_bytes(std::span(values)));
  }
  return gradients.crc32;
}

std::unique_ptr<Executable> Replica::load(const Program& program) {
  return plan_.options.debug ? executor_.load_checked(program) : executor_.load(program);
}

void Replica::share_failure(const std::exception_ptr& failure) const {
  const auto rethrow = [&] {
    if (failure) std::rethrow_exception(failure);
  };
  task_.data.reads_files ? cluster_.together(rethrow) : rethrow();
}

BatchSplit Replica::split_of(int64_t batch_size) const {
  const bool communicates = plan_.norm_group.ranks > 1 || plan_.options.sharding.is_on();
  return {batch_size,         plan_.options.micro_batch_size, cluster_.size(), cluster_.rank(), communicates,
          pads_by_turn(task_)};
}

void Replica::send(const std::string& name, std::span<const std::byte> bytes) {
  // A model may not read every field.
  if (const State* state = plan_.states.find(name)) executor_.write(*state, bytes);
}

const Batch& Replica::upload(const Batch& batch) {
  damaged_.insert(damaged_.end(), batch.damaged.begin(), batch.damaged.end());
  for (const Field& field : batch.samples.layout().fields)
    send(nn::batch_field_name(field.name), batch.samples.all<std::byte>(field.name));
  send(nn::kBatchPositions, std::as_bytes(std::span(batch.positions)));
  send(nn::kBatchRealRows, std::as_bytes(std::span(&batch.real_rows, 1)));
  return batch;
}

}  // namespace lockstep
