#include <algorithm>
#include <cmath>
#include <numeric>

#include "cli/commands/declare.h"
#include "cli/devices.h"
#include "cli/launch.h"
#include "cli/setup.h"
#include "lockstep/cluster/resources.h"
#include "lockstep/core/stopwatch.h"
#include "lockstep/diagnostics/profile.h"
#include "lockstep/plan/estimate.h"
#include "lockstep/replica/first_weights.h"

namespace lockstep::cli {
namespace {

struct BenchArguments {
  std::string config;
  ComputeOptions compute;
  LaunchOptions launch;
  ProfileOptions profile;
  int64_t steps = 10;
  bool data_only = false;
};

/// The first steps touch every page of memory for the first time.
constexpr int64_t kUntimedSteps = 2;

double median_of_sorted(const std::vector<double>& values) {
  return std::midpoint(values[(values.size() - 1) / 2], values[values.size() / 2]);
}

/// Returns the time between the ends of consecutive steps after the warm-up. As in training, the host runs one step
/// ahead of an asynchronous device.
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

/// In f16, takes steps until the loss scale is small enough for one of them to update. Returns the updates so far.
int64_t settle_loss_scale(Replica& replica, const Schedule& schedule) {
  if (replica.plan().options.precision != DType::kF16) return 0;
  StepOutcome outcome;
  while (outcome.updates == 0 && outcome.skips_in_a_row == 0) {
    replica.step(schedule.learning_rate(1));
    outcome = replica.last_step();
  }
  replica.take_effort();
  return outcome.updates;
}

Record profile_steps(const BenchArguments& arguments, const Cluster& cluster, Replica& replica, double learning_rate) {
  Profile profile(cluster);
  for (int64_t step = 0; step < std::min<int64_t>(Profile::kSteps, arguments.steps); ++step)
    profile.time_step(replica, learning_rate);
  profile.report(arguments.profile.trace_path(""));
  return profile.last_step();
}

/// The fields that every result has.
Record timing(const BenchArguments& arguments, const Task& task, std::vector<double> seconds, bool succeeded) {
  std::ranges::sort(seconds);
  const double wall_time = std::reduce(seconds.begin(), seconds.end());
  const double rate = static_cast<double>(arguments.steps * task.config.train.batch_size) / wall_time;
  Record result{{"name", Path(arguments.config).stem().string()},
                {"succeeded", succeeded},
                {"wall_time", wall_time},
                {"samples_per_second", rate}};
  if (task.data.text.tokens_per_sample > 0) result.add("tokens_per_second", rate * task.data.text.tokens_per_sample);
  return result.add("step_seconds", median_of_sorted(seconds));
}

/// Each rank reads its share of each batch, and waits for the others.
Record time_reading(const BenchArguments& arguments, const Machine& machine, const Task& task) {
  const Cluster& cluster = machine.cluster;
  const TrainConfig& train = task.config.train;
  const BatchSplit split{train.batch_size, ceil_div(train.batch_size, cluster.size()), cluster.size(), cluster.rank()};
  const int64_t workers = task.data.workers.value_or(machine.threads);
  BatchStream batches(*task.data.train, task.data.layout, split, 0, train.seed, static_cast<int>(workers));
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

class BenchCommand final : public Command {
 public:
  explicit BenchCommand(CLI::App& command) {
    add_options(command, arguments_.compute);
    add_config(command, arguments_.config);
    add_options(command, arguments_.launch);
    command.add_option("--steps", arguments_.steps, "How many steps to time")
        ->check(from_one_to(10'000'000))
        ->capture_default_str();
    add_options(command, arguments_.profile);
    command.add_flag("--data-only", arguments_.data_only, "Time reading the batches, with no model")
        ->excludes("--profile");
  }

  ExitStatus run(const Invocation& invocation) const override {
    const Cluster& cluster = invocation.cluster;
    if (const auto status = launch_if_needed(invocation, arguments_.launch, arguments_.compute)) return *status;
    const Config config =
        share_config(cluster, [&] { return read_config(arguments_.config, arguments_.compute.settings()); });
    const LocalMachine local(arguments_.compute, config, cluster, {.on_all_cards = true});
    const Machine& machine = local.get();
    const Task task = load_task(machine, config);
    if (arguments_.data_only) {
      print_on_root(cluster, time_reading(arguments_, machine, task).json());
      return ExitStatus::kDone;
    }
    const JobPlan plan = plan_to_fit(machine, task, {Purpose::kTraining});
    const FirstWeights weights(task.config, plan, cluster);
    const auto replica = allocate_replica(machine, task, plan);
    weights.load(*replica);

    const int64_t earlier_updates = settle_loss_scale(*replica, task.schedule);
    const std::vector<double> seconds = time_steps(*replica, machine.backend, task.schedule, arguments_.steps);
    const StepOutcome outcome = replica->last_step();
    // A skipped step has no update, and would make the timing look too good.
    const bool skipped = outcome.updates - earlier_updates < kUntimedSteps + arguments_.steps;
    const OwnMemory own_memory = machine.backend.own_memory();

    Record result = timing(arguments_, task, seconds, !skipped);
    double flops = replica->take_effort().flops * static_cast<double>(arguments_.steps) /
                   static_cast<double>(kUntimedSteps + arguments_.steps);
    cluster.sum(std::span(&flops, 1));
    result.add("flops_per_second", flops / result.number("wall_time"));
    Record extras{{"steps", arguments_.steps},
                  {"ranks", cluster.size()},
                  {"device", machine.backend.description()},
                  {"precision", to_string(plan.options.precision)},
                  {"fp8", config.train.fp8},
                  {"fusions", plan.options.fusions},
                  {"batch_size", config.train.batch_size},
                  {"micro_batch_size", plan.options.micro_batch_size},
                  {"parameters", plan.parameter_count()},
                  {"planned_memory_bytes", plan.total_memory_bytes()},
                  {"fastest_step_seconds", std::ranges::min(seconds)},
                  {"slowest_step_seconds", std::ranges::max(seconds)},
                  {"loss", outcome.loss}};
    if (machine.backend.has_own_memory()) {
      extras.add("memory_bandwidth", own_memory.bandwidth);
      extras.add("estimated_seconds_by_op",
                 estimates_by_op(work_of_step(plan, machine.backend, config.train.batch_size)).nested());
    }
    result.add("peak_memory_bytes",
               cluster.max(machine.backend.has_own_memory() ? own_memory.used_bytes : peak_memory_bytes()));
    try {
      if (arguments_.profile.is_on)
        extras.add(profile_steps(arguments_, cluster, *replica, task.schedule.learning_rate(outcome.updates)));
    } catch (const Error&) {
      if (cluster.is_root()) print_result(result.add("extras", extras.nested()).json());  // The timing is still valid.
      throw;
    }
    result.add("extras", extras.nested());
    cluster.on_root([&] {
      print_result(result.json());
      if (skipped) {
        fail(
            "the loss or gradient was not finite, so the times are not those of training; lower "
            "optimizer.learning_rate");
      }
    });
    return ExitStatus::kDone;
  }

 private:
  BenchArguments arguments_;
};

}  // namespace

CommandType bench_command() {
  return {.name = "bench",
          .description = "Time training steps, with no run folder",
          .declare = CommandType::make<BenchCommand>,
          .computes = true};
}

}  // namespace lockstep::cli
