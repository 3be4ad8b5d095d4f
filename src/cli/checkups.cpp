#include "cli/checkups.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "lockstep/backend/cpu/cpu_backend.h"
#include "lockstep/core/stopwatch.h"
#include "lockstep/core/units.h"
#include "lockstep/replica/weights.h"
#include "lockstep/selftest/runner.h"

namespace lockstep::cli {
namespace {

std::vector<double> losses_on(Backend& backend, const Machine& machine, const Task& task) {
  const Cluster& cluster = machine.cluster;
  const Machine with_backend{cluster, backend, machine.free_memory_bytes, machine.free_host_bytes, 1};
  const JobPlan plan = plan_to_fit(with_backend, task, {Purpose::kTraining});
  std::unique_ptr<Replica> replica;
  cluster.together([&] { replica = std::make_unique<Replica>(task, plan, backend, cluster); });
  initialize_weights(*replica, cluster, task.config.train.seed);
  std::vector<double> losses;
  for (int64_t step = 1; step <= task.schedule.total_steps(); ++step) {
    replica->step(task.schedule.learning_rate(step));
    losses.push_back(replica->last_step().loss);
  }
  return losses;
}

bool has_lost_its_device(Backend& backend) {
  try {
    backend.fence()();
    return false;
  } catch (const Error&) {
    return true;
  }
}

/// A rank's test value for an element: a small integer, non-zero on at most two ranks, so sums are exact even in bf16.
float term_of(int64_t element, int rank, int ranks) {
  const auto has_turn = [&](int64_t turn) { return turn % ranks == rank; };
  return static_cast<float>((has_turn(element) ? 1 + element % 7 : 0) + (has_turn(element / 3) ? 8 + element % 61 : 0));
}

/// Runs the collective once, and counts the elements that are wrong on this rank.
template <class T>
int64_t count_wrong(const Machine& machine, ops::Collective collective, const Tensor& bucket, Executable& program) {
  const int rank = machine.cluster.rank();
  const int ranks = machine.cluster.size();
  const auto stored = [](float value) {
    if constexpr (std::is_same_v<T, BFloat16>) {
      return to_bfloat16(value);
    } else {
      return static_cast<T>(value);
    }
  };
  std::vector<T> values(bucket.elements());
  for (int64_t i = 0; i < bucket.elements(); ++i) values[i] = stored(term_of(i, rank, ranks));
  auto* memory = static_cast<std::byte*>(bucket.data);
  machine.backend.upload(memory, std::as_bytes(std::span(values)));
  program.run();
  machine.backend.download(std::as_writable_bytes(std::span(values)), memory);

  int64_t wrong = 0;
  for (int64_t i = 0; i < bucket.elements(); ++i) {
    const auto owner = static_cast<int>(i / (bucket.elements() / ranks));
    if (collective == ops::Collective::kReduceScatter && owner != rank) continue;
    const T expected = stored(collective == ops::Collective::kAllGather ? term_of(i, owner, ranks) : term_of(i, 0, 1));
    wrong +=
        std::ranges::equal(std::as_bytes(std::span(&values[i], 1)), std::as_bytes(std::span(&expected, 1))) ? 0 : 1;
  }
  return wrong;
}

}  // namespace

CaseOutcome run_case(Backend& backend, const selftest::Case& test_case, DType precision) {
  CaseOutcome outcome;
  try {
    for (const selftest::Deviation& deviation : selftest::check(backend, test_case, precision)) {
      if (deviation.acceptable()) continue;
      outcome.failure += (outcome.failure.empty() ? "" : "; ") + to_string(deviation);
      outcome.share_of_allowance = std::max(outcome.share_of_allowance, deviation.share_of_allowance);
    }
  } catch (const Error& error) {
    return {error.what(), std::numeric_limits<double>::infinity(), has_lost_its_device(backend)};
  }
  return outcome;
}

Finding check_training(const Machine& machine, const Config& config) {
  // Sums in another order move an f32 loss in its seventh digit, and a few steps spread that no further than the fifth.
  constexpr double kAllowed = 1e-4;
  const Task task = load_task(machine, config);
  const std::vector<double> actual = losses_on(machine.backend, machine, task);
  // The reference is the CPU's baseline instruction set, so a CPU's best instruction set is tested too.
  const auto plainest = cpu::make_backend({.threads = 1, .isa = cpu::Isa::kBaseline}, machine.cluster);
  const std::vector<double> expected = losses_on(*plainest, machine, task);

  double worst = 0;
  for (std::size_t step = 0; step < expected.size(); ++step) {
    const double difference = std::abs(actual[step] / expected[step] - 1);
    if (!(difference <= worst)) worst = difference;
  }
  return {fmt::format("{} of a {}: the losses are within {:.1e} of those on {}", count_of(std::ssize(expected), "step"),
                      config.family->name, worst, plainest->description()),
          worst <= kAllowed};
}

Finding check_collective(const Machine& machine, ops::Collective collective, DType dtype, int64_t bytes) {
  constexpr int kTimedRuns = 3;
  const Cluster& cluster = machine.cluster;
  Backend& backend = machine.backend;
  const TensorType type{dtype, {round_up(bytes / size_of(dtype), cluster.size())}};
  const DeviceMemory memory = backend.allocate(type.bytes());
  const Tensor bucket{memory.get(), type};
  const auto program = backend.load({{Op(ops::AllReduceStart{collective}), {bucket}, {bucket}, nullptr, "all_reduce"},
                                     {Op(ops::AllReduceWait{}), {bucket}, {bucket}, nullptr, "all_reduce"}});
  const auto count = dtype == DType::kBF16  ? count_wrong<BFloat16>
                     : dtype == DType::kI64 ? count_wrong<int64_t>
                                            : count_wrong<float>;
  const int64_t wrong = count(machine, collective, bucket, *program);

  const bool is_all_reduce = collective == ops::Collective::kAllReduce;
  const std::string what = fmt::format("{} of {} in {}",
                                       is_all_reduce                               ? "an all-reduce"
                                       : collective == ops::Collective::kAllGather ? "an all-gather"
                                                                                   : "a reduce-scatter",
                                       format_bytes(bytes), to_string(dtype));
  if (cluster.max(wrong) > 0) return {fmt::format("{}: {} elements are wrong", what, wrong), wrong == 0};

  const Stopwatch stopwatch;
  for (int run = 0; run < kTimedRuns; ++run) program->run();
  backend.fence()();
  // In a ring, each rank sends and receives this share of the bucket.
  const double share = (is_all_reduce ? 2.0 : 1.0) * (cluster.size() - 1) / cluster.size();
  return {fmt::format("{} is exact, at {:.1f} GB/s on each link", what,
                      share * static_cast<double>(kTimedRuns * type.bytes()) / stopwatch.seconds() / 1e9)};
}

}  // namespace lockstep::cli
