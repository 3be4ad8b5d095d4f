#include <unistd.h>

#include <cstring>

#include "cli/devices.h"
#include "cli/setup.h"
#include "lockstep/core/log.h"
#include "lockstep/train/training.h"

namespace lockstep::cli {
namespace {

/// Collective. oneDNN's sums depend on its threads, so a reproducible run keeps to those that it began with.
std::optional<int> threads_to_reuse(const Config& config, const ResumeOptions& resume, const Cluster& cluster) {
  if (!config.train.reproducible) return {};
  int64_t threads = 0;
  cluster.on_root([&] {
    const std::optional<Path> checkpoint = checkpoint_to_start_from(config.output_dir, resume);
    if (checkpoint) threads = read_checkpoint_manifest(*checkpoint).threads;
  });
  threads = cluster.max(threads);
  return threads > 0 ? std::optional(static_cast<int>(threads)) : std::nullopt;
}

/// The run folder has the summary too, so a reader that has gone is no failure. A full disk is one.
void print_summary(const TrainingResult& result) {
  const int error = log::pass_on(STDOUT_FILENO, result.summary + "\n");
  if (error == 0 || error == EPIPE || error == EIO || error == EBADF || result.interrupted) return;
  fail("cannot write to standard output: {}", std::strerror(error));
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
  cluster.on_root([&] { options.resume = resume_options(arguments); });
  if (arguments.fresh) options.resume.policy = ResumePolicy::kNever;  // The other ranks need to know no more.

  const LocalMachine machine(arguments, config, cluster, threads_to_reuse(config, options.resume, cluster));
  const TrainingResult result = train(machine.get(), config, options);
  cluster.on_root([&] { print_summary(result); });
  return result.interrupted ? ExitStatus::kInterrupted : ExitStatus::kDone;
}

}  // namespace lockstep::cli
