#include <algorithm>
#include <cmath>
#include <numeric>

#include "cli/setup.h"
#include "lockstep/cluster/resources.h"
#include "lockstep/core/stopwatch.h"
#include "lockstep/train/weights.h"

namespace lockstep::cli {
namespace {

/// The first steps touch every page of memory for the first time.
constexpr int64_t kUntimedSteps = 2;

double median_of_sorted(const std::vector<double>& values) {
  return std::midpoint(values[(values.size() - 1) / 2], values[values.size() / 2]);
}

}  // namespace

void run_bench(const Arguments& arguments, const Cluster& cluster) {
  const Config config = load_config(arguments, cluster);
  const LocalMachine local(arguments, cluster);
  const Machine& machine = local.get();
  const Task task = load_task(machine, config);
  const JobPlan plan = plan_to_fit(machine, task, Purpose::kTraining);
  const auto replica = allocate_replica(machine, task, plan);
  initialize_weights(*replica, cluster, config.train.seed);

  std::vector<double> seconds;
  StepOutcome outcome;
  bool skipped = false;  // A skipped step has no update, and would flatter the time.
  for (int64_t step = 1; step <= kUntimedSteps + arguments.steps; ++step) {
    const Stopwatch stopwatch;
    replica->step(task.schedule.learning_rate(step));
    outcome = replica->last_step();
    skipped |= outcome.skips_in_a_row > 0;
    if (step > kUntimedSteps) seconds.push_back(stopwatch.seconds());
  }
  std::ranges::sort(seconds);

  const double wall_time = std::reduce(seconds.begin(), seconds.end());
  const double rate = static_cast<double>(arguments.steps * config.train.batch_size) / wall_time;
  Record result{{"name", Path(arguments.config).stem().string()},
                {"succeeded", !skipped},
                {"wall_time", wall_time},
                {"samples_per_second", rate}};
  if (task.tokens_per_sample > 0) result.add("tokens_per_second", rate * static_cast<double>(task.tokens_per_sample));
  const Record extras{{"steps", arguments.steps},
                      {"ranks", cluster.size()},
                      {"device", machine.backend.description()},
                      {"precision", to_string(plan.options.precision)},
                      {"batch_size", config.train.batch_size},
                      {"micro_batch_size", plan.options.micro_batch_size},
                      {"parameters", plan.parameter_count()},
                      {"planned_memory_bytes", plan.total_memory_bytes()},
                      {"fastest_step_seconds", seconds.front()},
                      {"slowest_step_seconds", seconds.back()},
                      {"loss", outcome.loss}};
  result.add({{"step_seconds", median_of_sorted(seconds)},
              {"peak_memory_bytes", cluster.max(peak_memory_bytes())},
              {"extras", extras.nested()}});
  cluster.on_root([&] {
    print_result(result.json());
    if (skipped) {
      fail(
          "the loss or gradient was not finite, so the times are not those of training; lower optimizer.learning_rate");
    }
  });
}

}  // namespace lockstep::cli
