#pragma once

#include <memory>
#include <optional>
#include <string>

#include "lockstep/core/path.h"
#include "lockstep/report/record.h"

namespace lockstep {

/// The folder in a run folder where hooks may keep files. It is set aside with the run, as by --fresh.
constexpr const char* kHookState = "hook-state";

/// Shell commands from the command line. No config can name one, so that no downloaded file can run code.
struct HookOptions {
  std::optional<std::string> on_record;
  std::optional<std::string> on_checkpoint;
  std::optional<std::string> on_end;
  double timeout_seconds = 30;  ///< How long finish() waits.
};

class CheckpointHook;
class HookEnvironment;
class StreamHook;

/// Runs the hooks of one launch. Each has a thread of its own, so that only finish() waits for a hook, and whatever
/// goes wrong with a hook is a warning. With no commands, as on all ranks but 0, every call does nothing.
class Hooks {
 public:
  explicit Hooks(HookOptions options);
  /// Kills the hooks that still run.
  ~Hooks();
  Hooks(const Hooks&) = delete;
  Hooks& operator=(const Hooks&) = delete;

  /// Names the run folder to the commands that start from now on.
  void set_run_folder(const Path& folder);
  /// Call it once the run folder is ready, before any record or checkpoint.
  void start();

  void on_record(const Record& record);
  /// Announces a checkpoint that has been committed. Any thread may call this and defer_pruning().
  void on_checkpoint(int64_t step, const Path& checkpoint);
  /// Returns true if --on-checkpoint still needs this checkpoint, which is then deleted after its command has ended.
  bool defer_pruning(const Path& checkpoint);

  /// Sets the JSON for --on-end, unless it has been set before.
  void offer_summary(const std::string& summary);
  /// Starts --on-end if there is a summary. Then waits for all hooks, until the timeout or a new stop signal.
  void finish();

 private:
  HookOptions options_;
  std::optional<std::string> summary_;
  std::unique_ptr<HookEnvironment> environment_;
  std::unique_ptr<StreamHook> records_;
  std::unique_ptr<CheckpointHook> checkpoints_;
  std::unique_ptr<StreamHook> end_;
};

}  // namespace lockstep
