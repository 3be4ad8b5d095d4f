#include <unistd.h>

#include <cstring>

#include "cli/commands/declare.h"
#include "cli/devices.h"
#include "cli/launch.h"
#include "cli/setup.h"
#include "lockstep/core/log.h"
#include "lockstep/core/units.h"
#include "lockstep/train/training.h"

namespace lockstep::cli {
namespace {

struct TrainArguments {
  std::string config;
  ComputeOptions compute;
  LaunchOptions launch;
  ProfileOptions profile;
  bool debug = false;
  std::vector<std::string> dump;
  std::optional<int64_t> dump_step;
  std::optional<std::string> output;
  std::optional<int64_t> stop_after;
  bool resume = false;
  bool fresh = false;
  std::optional<std::string> from;
  int restarts = 0;
  HookOptions hooks;
};

ResumeOptions resume_options(const TrainArguments& arguments) {
  ResumeOptions options;
  if (arguments.resume) options.policy = ResumePolicy::kEvenIfChanged;
  if (arguments.fresh) options.policy = ResumePolicy::kNever;
  if (arguments.from) options.origin.checkpoint = *arguments.from;
  // Only a regular file is recorded as the config: a pipe's name would mean nothing to a later launch.
  std::error_code unknown;
  if (!run_named_by(arguments.config) && std::filesystem::is_regular_file(arguments.config, unknown)) {
    options.origin.config = arguments.config;
  }
  return options;
}

Config config_to_train(const TrainArguments& arguments) {
  std::vector<Setting> settings = arguments.compute.settings();
  if (arguments.output) settings.push_back({"output_dir", *arguments.output});
  return read_config(arguments.config, settings, resume_options(arguments));
}

/// Collective. oneDNN's sums depend on the thread count, so a reproducible run keeps the count that it began with.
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

/// Prints the summary. A closed pipe is not an error, since the run folder has the summary too, but a full disk is.
void print_summary(const TrainingResult& result) {
  const int error = log::pass_on(STDOUT_FILENO, result.summary + "\n");
  if (error == 0 || error == EPIPE || error == EIO || error == EBADF || result.interrupted) return;
  fail("cannot write to standard output: {}", std::strerror(error));
}

void add_hooks(CLI::App& command, HookOptions& hooks) {
  const auto add = [&](const char* name, std::optional<std::string>& text, const char* description) {
    add_text(command, name, text, description)->type_name("CMD")->check([](const std::string& value) -> std::string {
      return value.empty() ? "the command is empty; give a shell command, or leave the option out" : "";
    });
  };
  add("--on-record", hooks.on_record, "A shell command that is started once, and reads each record as a line");
  add("--on-checkpoint", hooks.on_checkpoint, "A shell command for each checkpoint, which reads its step and path");
  add("--on-end", hooks.on_end, "A shell command that reads the summary");
  command.add_option("--hook-timeout", hooks.timeout_seconds, "How long to wait for those commands at the end: 30")
      ->type_name("SECONDS")
      ->check(number_within(0, 1e6));
}

/// The options that a later launch should repeat, as shell words.
std::string options_to_repeat(const TrainArguments& arguments) {
  const HookOptions& hooks = arguments.hooks;
  std::string text = arguments.launch.text();
  if (hooks.on_record) text += " --on-record " + shell_word(*hooks.on_record);
  if (hooks.on_checkpoint) text += " --on-checkpoint " + shell_word(*hooks.on_checkpoint);
  if (hooks.on_end) text += " --on-end " + shell_word(*hooks.on_end);
  if (hooks.timeout_seconds != HookOptions{}.timeout_seconds)
    text += fmt::format(" --hook-timeout {}", hooks.timeout_seconds);
  return text;
}

class TrainCommand final : public Command {
 public:
  explicit TrainCommand(CLI::App& command) {
    add_options(command, arguments_.compute);
    add_config(command, arguments_.config);
    add_options(command, arguments_.launch);
    add_options(command, arguments_.profile);
    command.add_flag("--debug", arguments_.debug, "Run op by op, and stop at the first that faults or is not finite");
    CLI::Option* dump =
        command.add_option("--dump", arguments_.dump, "Write the activations and gradients of the layers that match")
            ->type_name("PATTERN")
            ->allow_extra_args(false);
    command.add_option("--dump-step", arguments_.dump_step, "Of this step; by default the first of the launch")
        ->type_name("STEP")
        ->check(from_one_to())
        ->needs(dump);
    add_text(command, "--output", arguments_.output, "The run folder, in place of output_dir")->type_name("DIR");
    command
        .add_option("--stop-after", arguments_.stop_after, "Save and stop at this step; the schedule stays as it is")
        ->type_name("STEP")
        ->check(from_one_to());
    CLI::Option* resume = command.add_flag("--resume", arguments_.resume, "Go on even though the config has changed");
    command.add_flag("--fresh", arguments_.fresh, "Set the old run aside and start anew")->excludes(resume);
    add_text(command, "--from", arguments_.from,
             "Branch a new run from this checkpoint, with its optimizer and its place in the data")
        ->type_name("CHECKPOINT");
    command
        .add_option("--restarts", arguments_.restarts, "Start a failed job again from its last checkpoint, this often")
        ->check(CLI::Range(0, 1'000'000).description(""))
        ->needs("--ranks");
    add_hooks(command, arguments_.hooks);
  }

  ExitStatus run(const Invocation& invocation) const override {
    const Cluster& cluster = invocation.cluster;
    if (arguments_.restarts > 0 && !Cluster::launched()) {
      const std::optional<Path> folder = config_to_train(arguments_).output_dir;
      if (!folder) refuse("--restarts needs checkpoints, but output_dir is null; pass --output");
      return launch_with_restarts(invocation, arguments_.launch, *folder, arguments_.restarts);
    }
    if (const auto status =
            launch_if_needed(invocation, arguments_.launch, arguments_.compute, /*outlives_readers=*/true))
      return *status;

    // The hooks outlive the run, so that the run folder and the device are free for the command of --on-end.
    Hooks hooks(cluster.is_root() ? arguments_.hooks : HookOptions{});
    TrainingResult result;
    try {
      result = train_here(invocation, hooks);
      hooks.offer_summary(result.summary);
      cluster.on_root([&] { print_summary(result); });
    } catch (const std::exception& exception) {
      // A run that failed in its loop has offered a whole summary already.
      if (const Error error = as_error(exception); error.status() == ExitStatus::kFailed) {
        hooks.offer_summary(Record{{"status", "failed"}, {"error", error.what()}}.json());
      }
      hooks.finish();
      throw;
    }
    cluster.on_root([&] { hooks.finish(); });
    return result.interrupted ? ExitStatus::kInterrupted : ExitStatus::kDone;
  }

 private:
  /// Trains as one rank of the job.
  TrainingResult train_here(const Invocation& invocation, Hooks& hooks) const {
    const Cluster& cluster = invocation.cluster;
    const Config config = share_config(cluster, [&] { return config_to_train(arguments_); });
    if (config.output_dir) {
      hooks.set_run_folder(*config.output_dir);
    } else if (arguments_.hooks.on_checkpoint) {
      log::warn("--on-checkpoint will not run, as output_dir is null; to save checkpoints, pass --output");
    }
    TrainingOptions options{.stop_after = arguments_.stop_after,
                            .since_launch = invocation.since_launch,
                            .launch_options = options_to_repeat(arguments_),
                            .debug = arguments_.debug,
                            .dump = arguments_.dump,
                            .dump_step = arguments_.dump_step,
                            .hooks = hooks};
    if (arguments_.profile.is_on) options.trace = arguments_.profile.trace_path(config.output_dir.value_or(""));
    cluster.on_root([&] { options.resume = resume_options(arguments_); });
    if (arguments_.fresh) options.resume.policy = ResumePolicy::kNever;  // The other ranks need only this policy.

    const LocalMachine machine(arguments_.compute, config, cluster,
                               {.on_all_cards = true,
                                .op_by_op = arguments_.debug,
                                .earlier_threads = threads_to_reuse(config, options.resume, cluster)});
    return train(machine.get(), config, options);
  }

  TrainArguments arguments_;
};

}  // namespace

CommandType train_command() {
  return {.name = "train",
          .description = "Train, or go on training, and print a summary",
          .declare = CommandType::make<TrainCommand>,
          .computes = true,
          .saves_on_signal = true};
}

}  // namespace lockstep::cli
