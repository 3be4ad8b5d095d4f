#include "cli/devices.h"
#include "cli/setup.h"
#include "lockstep/train/training.h"

namespace lockstep::cli {
namespace {

/// Collective. oneDNN's sums depend on its threads, so a reproducible run keeps to those that it began with.
std::optional<int> threads_to_reuse(const Arguments& arguments, const Config& config, const Cluster& cluster) {
  if (!config.train.reproducible || !config.output_dir || arguments.fresh) return {};
  int64_t threads = 0;
  cluster.on_root([&] { threads = threads_on_record(*config.output_dir).value_or(0); });
  threads = cluster.max(threads);
  return threads > 0 ? std::optional(static_cast<int>(threads)) : std::nullopt;
}

}  // namespace

ExitStatus run_train(const Arguments& arguments, const Cluster& cluster) {
  const Config config = load_config(arguments, cluster);
  TrainingOptions options{.stop_after = arguments.stop_after,
                          .since_launch = arguments.since_launch,
                          .debug = arguments.debug,
                          .dump = arguments.dump,
                          .dump_step = arguments.dump_step};
  if (arguments.profile) options.trace = trace_path(arguments, config.output_dir.value_or(""));
  if (arguments.resume) options.resume = ResumePolicy::kEvenIfChanged;
  if (arguments.fresh) options.resume = ResumePolicy::kNever;

  const LocalMachine machine(arguments, config, cluster, threads_to_reuse(arguments, config, cluster));
  const TrainingResult result = train(machine.get(), config, options);
  print_on_root(cluster, result.summary);
  return result.interrupted ? ExitStatus::kInterrupted : ExitStatus::kDone;
}

}  // namespace lockstep::cli
