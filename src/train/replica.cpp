#include "lockstep/train/replica.h"

#include <algorithm>
#include <iterator>

#include "lockstep/compile/step_sums.h"
#include "lockstep/core/stopwatch.h"
#include "lockstep/nn/batch.h"
#include "lockstep/ops/update.h"
#include "lockstep/optim/optimizer.h"
#include "lockstep/train/step_work.h"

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
  for (const BucketPrograms& bucket : plan.buckets) {
    buckets_.push_back({load(bucket.accumulate), load(bucket.accumulate_and_reduce), load(bucket.evaluate),
                        work_of(bucket.accumulate_and_reduce, backend).flops});
  }
}

void Replica::begin_next_phase() {
  seek(phase_ + 1, 0);
  const std::vector<std::byte> zeros(kMebibyte);
  for (const State& state : plan_.states) {
    const int64_t bytes = state.kind == StateKind::kOptimizer ? state.logical_type().bytes() : 0;
    for (int64_t offset = 0; offset < bytes; offset += kMebibyte) {
      executor_.write(state, std::span(zeros).first(std::min(kMebibyte, bytes - offset)),
                      offset / size_of(state.type.dtype));
    }
  }
}

void Replica::seek(int64_t phase, int64_t data_position) {
  phase_ = phase;
  data_position_ = data_position;
  batches_.reset();
}

void Replica::step(double learning_rate, std::vector<LaunchTime>* times,
                   const std::function<void(const BucketPrograms&)>& before_update) {
  const auto run = [times](Executable& program) {
    if (times == nullptr) return program.run();
    std::ranges::move(program.run_timed(), std::back_inserter(*times));
  };
  const TrainConfig& config = task_.config.train;
  const Deal share = deal(config.batch_size);
  if (!batches_) {
    batches_.emplace(task_.train_data(phase_), task_.data.layout, share, data_position_, config.seed, loader_threads_);
  }

  send(nn::kStepPosition, std::as_bytes(std::span(&data_position_, 1)));
  if (config.reproducible) executor_.write_scalar<int64_t>(plan_.states.at(kSumsOverflow), 0);
  std::exception_ptr failure;
  for (int64_t turn = 0; turn < share.turns(); ++turn) {
    const Stopwatch wait;
    const Batch& batch = batches_->next(failure);
    const double waited = wait.seconds();
    if (times != nullptr) times->push_back({"data", kWaitForData, waited});
    const LoadedPrograms& bucket = buckets_[upload(batch).bucket];
    effort_ = {effort_.flops + bucket.flops, effort_.seconds_for_data + waited};
    executor_.write_scalar<std::int32_t>(plan_.states.at(kRestartSums), turn == 0 ? 1 : 0);
    run(turn + 1 < share.turns() ? *bucket.accumulate : *bucket.accumulate_and_reduce);
    if (before_update && turn + 1 == share.turns()) before_update(plan_.buckets[batch.bucket]);
  }
  share_failure(failure);
  executor_.write_scalar(plan_.states.at(kLearningRate), static_cast<float>(learning_rate));
  run(*update_);
  data_position_ += config.batch_size;
}

StepOutcome Replica::last_step() {
  const StateTable& states = plan_.states;
  const auto count = executor_.read_scalar<float>(states.at(kStepCount));
  return {executor_.read_scalar<float>(states.at(kStepLoss)) / count,
          executor_.read_scalar<float>(states.at(kUpdateControl), ops::PrepareUpdate::kGradientNorm),
          executor_.read_scalar<int64_t>(states.at(kUpdateCounters), ops::PrepareUpdate::kSkipsInARow), count == 0,
          executor_.read_scalar<int64_t>(states.at(kUpdateCounters), ops::PrepareUpdate::kUpdates)};
}

std::optional<std::string> Replica::find_non_finite_layer() {
  const TrainConfig& config = task_.config.train;
  const Deal share = deal(config.batch_size);
  BatchStream batches(task_.train_data(phase_), task_.data.layout, share, data_position_ - config.batch_size,
                      config.seed);
  executor_.write_scalar<std::int32_t>(plan_.states.at(kRestartSums), 1);
  for (int64_t turn = 0; turn < share.turns(); ++turn) {
    const BucketPrograms& programs = plan_.buckets[upload(batches.next()).bucket];
    if (auto layer = executor_.find_non_finite(programs.accumulate_and_reduce)) return layer;
  }
  return {};
}

std::optional<EvaluationSums> Replica::evaluate(int64_t phase, const std::function<bool()>& must_stop) {
  const Deal share = deal(task_.eval_data(phase).size());
  BatchStream batches(task_.eval_data(phase), task_.data.eval_layout(), share, 0, std::nullopt, loader_threads_);
  EvaluationSums sums;
  for (const std::string& name : plan_.metric_names) {
    const Value& result = plan_.buckets.front().evaluate.results[1 + sums.metrics.size()];
    sums.metrics.emplace_back(name, std::vector<double>(result.shape().elements()));
  }

  const int64_t most_turns = cluster_.max(share.turns());
  for (int64_t turn = 0; turn < most_turns; ++turn) {
    if (must_stop()) return {};
    std::exception_ptr failure;
    const Batch* next = turn < share.turns() ? &batches.next(failure) : nullptr;
    share_failure(failure);
    if (next == nullptr) continue;
    const Batch& batch = upload(*next);
    const Program& program = plan_.buckets[batch.bucket].evaluate;
    buckets_[batch.bucket].evaluate->run();
    EvaluationSums more{static_cast<double>(batch.real_rows), executor_.read_floats(program, 0).front()};
    for (std::size_t index = 1; index < program.results.size(); ++index) {
      const std::vector<float> values = executor_.read_floats(program, index);
      more.metrics.emplace_back("", std::vector<double>(values.begin(), values.end()));
    }
    sums.add(more);
  }

  for (double* total : {&sums.samples, &sums.count}) cluster_.sum(std::span(total, 1));
  for (auto& metric : sums.metrics) cluster_.sum(metric.second);
  return sums;
}

void Replica::infer(const std::function<void(int64_t, std::span<const float>)>& use) {
  const Deal share = deal(task_.data.eval->size());
  BatchStream batches(*task_.data.eval, task_.data.layout, share, 0, std::nullopt, loader_threads_);
  for (int64_t turn = 0; turn < share.turns(); ++turn) {
    const Batch& batch = upload(batches.next());
    buckets_[batch.bucket].evaluate->run();
    const std::vector<float> outputs = executor_.read_floats(plan_.buckets[batch.bucket].evaluate, 0);
    const int64_t width = std::ssize(outputs) / plan_.options.micro_batch_size;
    for (int64_t row = 0; row < batch.real_rows; ++row)
      use(batch.positions[row], std::span(outputs).subspan(row * width, width));
  }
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

Deal Replica::deal(int64_t batch_size) const {
  return {batch_size, plan_.options.micro_batch_size, cluster_.size(), cluster_.rank(), plan_.norm_group.ranks > 1};
}

void Replica::send(const std::string& name, std::span<const std::byte> bytes) {
  if (const State* state = plan_.states.find(name)) executor_.write(*state, bytes);  // Not every model reads all.
}

const Batch& Replica::upload(const Batch& batch) {
  damaged_.insert(damaged_.end(), batch.damaged.begin(), batch.damaged.end());
  send(nn::kBatchInputs, batch.inputs);
  send(nn::kBatchLabels, std::as_bytes(std::span(batch.labels)));
  send(nn::kBatchPositions, std::as_bytes(std::span(batch.positions)));
  send(nn::kBatchRealRows, std::as_bytes(std::span(&batch.real_rows, 1)));
  return batch;
}

}  // namespace lockstep
