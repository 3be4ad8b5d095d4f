#include "cli/checkups.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "lockstep/backend/cpu/cpu_backend.h"
#include "lockstep/core/stopwatch.h"
#include "lockstep/core/units.h"
#include "lockstep/ops/reduction.h"
#include "lockstep/selftest/runner.h"
#include "lockstep/train/weights.h"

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

}  // namespace

Finding check_ops(const Machine& machine, DType precision, const std::vector<std::string>& prefixes) {
  const auto is_wanted = [&](const std::string& name) {
    if (name.starts_with("all_reduce/") && machine.cluster.size() > 1) return false;  // Its reference is for one rank.
    return std::ranges::any_of(prefixes, [&](const std::string& prefix) { return name.starts_with(prefix); });
  };
  int64_t cases = 0;
  std::vector<std::string> failures;
  machine.cluster.together([&] {
    for (const selftest::Case& test_case : selftest::all_cases()) {
      if (!is_wanted(test_case.name)) continue;
      ++cases;
      try {
        for (const selftest::Deviation& deviation : selftest::check(machine.backend, test_case, precision)) {
          if (!deviation.acceptable()) failures.push_back(test_case.name + ": " + to_string(deviation));
        }
      } catch (const Error& error) {
        if (error.status() != ExitStatus::kRefused) fail("{}: {}", test_case.name, error.what());
        failures.push_back(test_case.name + ": " + error.what());
      }
    }
  });
  const std::string what = fmt::format("{} of ops in {}", count_of(cases, "case"), to_string(precision));
  if (!failures.empty()) return {fmt::format("{}:\n    {}", what, fmt::join(failures, "\n    ")), false};
  return {what + " agree with the reference"};
}

Finding check_training(const Machine& machine, const Config& config) {
  // Sums in another order move an f32 loss in its seventh digit, and a few steps spread that no further than the fifth.
  constexpr double kAllowed = 1e-4;
  const Task task = load_task(machine, config);
  const std::vector<double> actual = losses_on(machine.backend, machine, task);
  // On the CPU it is the plainest instruction set that the best one is held against.
  const auto plainest = cpu::make_backend({.threads = 1, .isa = cpu::Isa::kBaseline}, machine.cluster);
  const std::vector<double> expected = losses_on(*plainest, machine, task);

  double worst = 0;
  for (std::size_t step = 0; step < expected.size(); ++step) {
    const double difference = std::abs(actual[step] / expected[step] - 1);
    if (!(difference <= worst)) worst = difference;
  }
  const char* model = std::holds_alternative<LanguageModelConfig>(config.model) ? "Transformer" : "ResNet";
  return {fmt::format("{} of a {}: the losses are within {:.1e} of those on {}", count_of(std::ssize(expected), "step"),
                      model, worst, plainest->description()),
          worst <= kAllowed};
}

Finding check_all_reduce(const Machine& machine) {
  const Cluster& cluster = machine.cluster;
  const auto ranks = static_cast<float>(cluster.size());
  constexpr int64_t kElements = 16 * kMebibyte;
  constexpr int kTimedRuns = 3;
  const auto pattern = [](int64_t element) { return static_cast<float>(element % 7); };
  std::vector<float> values(kElements);
  for (int64_t i = 0; i < kElements; ++i) values[i] = pattern(i) + static_cast<float>(cluster.rank());

  Backend& backend = machine.backend;
  const DeviceMemory memory = backend.allocate(f32({kElements}).bytes());
  const Tensor bucket{memory.get(), f32({kElements})};
  const auto all_reduce = backend.load({{Op(ops::AllReduceStart{}), {bucket}, {bucket}, nullptr, "all_reduce"},
                                        {Op(ops::AllReduceWait{}), {bucket}, {bucket}, nullptr, "all_reduce"}});
  backend.upload(memory.get(), std::as_bytes(std::span(values)));
  all_reduce->run();
  backend.download(std::as_writable_bytes(std::span(values)), memory.get());
  int64_t wrong = 0;
  for (int64_t i = 0; i < kElements; ++i) wrong += values[i] != ranks * (pattern(i) + (ranks - 1) / 2) ? 1 : 0;
  if (cluster.max(wrong) > 0) return {fmt::format("an all-reduce: {} sums are wrong", wrong), wrong == 0};

  const Stopwatch stopwatch;
  for (int run = 0; run < kTimedRuns; ++run) all_reduce->run();
  backend.fence()();
  // In a ring, each rank sends and receives this share of the bucket.
  const double sent = 2 * (ranks - 1) / ranks * static_cast<double>(kTimedRuns * bucket.type.bytes());
  return {fmt::format("an all-reduce of {} is exact, at {:.1f} GB/s on each link", format_bytes(bucket.type.bytes()),
                      sent / stopwatch.seconds() / 1e9)};
}

}  // namespace lockstep::cli
