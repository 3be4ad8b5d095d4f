#include <algorithm>
#include <cmath>
#include <numeric>

#include "cli/devices.h"
#include "cli/setup.h"
#include "lockstep/cluster/resources.h"
#include "lockstep/core/stopwatch.h"
#include "lockstep/train/profile.h"
#include "lockstep/train/weights.h"

namespace lockstep::cli {
namespace {

/// The first steps touch every page of memory for the first time.
constexpr int64_t kUntimedSteps = 2;

double median_of_sorted(const std::vector<double>& values) {
  return std::midpoint(values[(values.size() - 1) / 2], values[values.size() / 2]);
}

/// The seconds between the ends of steady steps. As in training, the host is a step ahead of a device that lets it be.
std::vector<double> time_steps(Replica& replica, Backend& backend, const Schedule& schedule, int64_t steps) {
  std::vector<double> seconds;
  Stopwatch stopwatch;
  const auto await = [&](const std::function<void()>& step_end) {
    step_end();
    seconds.push_back(stopwatch.seconds());
    stopwatch.restart();
  };
  std::function<void()> running;
  for (int64_t step = 1; step <= kUntimedSteps + steps; ++step) {
    replica.step(schedule.learning_rate(step));
    std::function<void()> step_end = backend.fence();
    if (backend.has_own_memory()) std::swap(step_end, running);
    if (step_end) await(step_end);
  }
  if (running) await(running);
  return {seconds.begin() + kUntimedSteps, seconds.end()};
}

Record profile_steps(const Arguments& arguments, const Cluster& cluster, Replica& replica, double learning_rate) {
  Profile profile(cluster);
  for (int64_t step = 0; step < std::min<int64_t>(Profile::kSteps, arguments.steps); ++step)
    profile.time_step(replica, learning_rate);
  profile.report(trace_path(arguments, ""));
  return profile.last_step();
}

/// The fields that every result has.
Record timing(const Arguments& arguments, const Task& task, std::vector<double> seconds, bool succeeded) {
  std::ranges::sort(seconds);
  const double wall_time = std::reduce(seconds.begin(), seconds.end());
  const double rate = static_cast<double>(arguments.steps * task.config.train.batch_size) / wall_time;
  Record result{{"name", Path(arguments.config).stem().string()},
                {"succeeded", succeeded},
                {"wall_time", wall_time},
                {"samples_per_second", rate}};
  if (task.data.tokens_per_sample > 0) result.add("tokens_per_second", rate * task.data.tokens_per_sample);
  return result.add("step_seconds", median_of_sorted(seconds));
}

/// Each rank reads its share of each batch, and waits for the others.
Record time_reading(const Arguments& arguments, const Machine& machine, const Task& task) {
  const Cluster& cluster = machine.cluster;
  const TrainConfig& train = task.config.train;
  const Deal deal{train.batch_size, ceil_div(train.batch_size, cluster.size()), cluster.size(), cluster.rank()};
  const int64_t workers = task.data.workers.value_or(machine.threads);
  BatchStream batches(*task.data.train, task.data.layout, deal, 0, train.seed, static_cast<int>(workers));
  std::vector<double> seconds;
  int64_t skipped = 0;
  for (int64_t step = 0; step < kUntimedSteps + arguments.steps; ++step) {
    const Stopwatch stopwatch;
    cluster.together([&] { skipped += std::ssize(batches.next().damaged); });
    if (step >= kUntimedSteps) seconds.push_back(stopwatch.seconds());
  }
  cluster.sum(std::span(&skipped, 1));
  const Record extras{{"steps", arguments.steps},
                      {"ranks", cluster.size()},
                      {"workers", workers},
                      {"batch_size", train.batch_size},
                      {"skipped_samples", skipped}};
  return timing(arguments, task, seconds, /*succeeded=*/true)
      .add({{"peak_memory_bytes", cluster.max(peak_memory_bytes())}, {"extras", extras.nested()}});
}

}  // namespace

ExitStatus run_bench(const Arguments& arguments, const Cluster& cluster) {
  const Config config = load_config(arguments, cluster);
  const LocalMachine local(arguments, config, cluster);
  const Machine& machine = local.get();
  const Task task = load_task(machine, config);
  if (arguments.data_only) {
    print_on_root(cluster, time_reading(arguments, machine, task).json());
    return ExitStatus::kDone;
  }
  const JobPlan plan = plan_to_fit(machine, task, {Purpose::kTraining});
  const FirstWeights weights(task.config, plan, cluster);
  const auto replica = allocate_replica(machine, task, plan);
  weights.load(*replica);

  const std::vector<double> seconds = time_steps(*replica, machine.backend, task.schedule, arguments.steps);
  const StepOutcome outcome = replica->last_step();
  // A skipped step has no update, and would flatter the time.
  const bool skipped = outcome.updates < kUntimedSteps + arguments.steps;
  const OwnMemory own_memory = machine.backend.own_memory();

  Record result = timing(arguments, task, seconds, !skipped);
  double flops = replica->take_effort().flops * static_cast<double>(arguments.steps) /
                 static_cast<double>(kUntimedSteps + arguments.steps);
  cluster.sum(std::span(&flops, 1));
  result.add("flops_per_second", flops / result.number("wall_time"));
  Record extras{{"steps", arguments.steps},
                {"ranks", cluster.size()},
                {"device", machine.backend.description()},
                {"precision", to_string(plan.options.precision)},
                {"batch_size", config.train.batch_size},
                {"micro_batch_size", plan.options.micro_batch_size},
                {"parameters", plan.parameter_count()},
                {"planned_memory_bytes", plan.total_memory_bytes()},
                {"fastest_step_seconds", std::ranges::min(seconds)},
                {"slowest_step_seconds", std::ranges::max(seconds)},
                {"loss", outcome.loss}};
  if (machine.backend.has_own_memory()) extras.add("memory_bandwidth", own_memory.bandwidth);
  result.add("peak_memory_bytes",
             cluster.max(machine.backend.has_own_memory() ? own_memory.used_bytes : peak_memory_bytes()));
  try {
    if (arguments.profile)
      extras.add(profile_steps(arguments, cluster, *replica, task.schedule.learning_rate(outcome.updates)));
  } catch (const Error&) {
    if (cluster.is_root()) print_result(result.add("extras", extras.nested()).json());  // The timing still holds.
    throw;
  }
  result.add("extras", extras.nested());
  cluster.on_root([&] {
    print_result(result.json());
    if (skipped) {
      fail(
          "the loss or gradient was not finite, so the times are not those of training; lower optimizer.learning_rate");
    }
  });
  return ExitStatus::kDone;
}

}  // namespace lockstep::cli
