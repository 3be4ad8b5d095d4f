#pragma once

#include <optional>
#include <type_traits>

#include "lockstep/checkpoint/checkpoint.h"
#include "lockstep/report/page.h"

/// Reading a run folder, to which a job may be writing.
namespace lockstep {

/// Names in a run folder.
constexpr const char* kCheckpoints = "checkpoints";
constexpr const char* kClasses = "classes.json";
constexpr const char* kConfig = "config.json";
constexpr const char* kEvents = "tensorboard";
constexpr const char* kMemory = "memory.json";
constexpr const char* kMetrics = "metrics.jsonl";
constexpr const char* kOrigin = "origin.json";
constexpr const char* kPredictions = "predictions.csv";
constexpr const char* kReport = "report.html";
constexpr const char* kSummary = "summary.json";
constexpr const char* kSuperseded = "superseded.jsonl";

/// If `checkpoints` is a symlink, this link inside it points back to the run folder.
constexpr const char* kOwner = ".owner";

/// Whether a run has written to the folder.
bool is_run_folder(const Path& folder);

/// Whether the folder is a checkpoint or a Hugging Face folder.
bool holds_model(const Path& folder);

/// Refuses an output folder that holds a model or lies among a run's checkpoints. `setting` names it in the error.
void refuse_a_models_place(const std::string& setting, const Path& folder);

/// The run's checkpoints, oldest first.
std::vector<Path> checkpoints_of(const Path& run_folder);

std::optional<Path> newest_checkpoint(const Path& run_folder);

/// Returns `read`'s result for the newest undamaged checkpoint. Damaged ones are skipped silently, since resuming
/// reports them.
template <typename Read>
std::invoke_result_t<Read, const Path&> read_newest_sound(const Path& run_folder, Read read) {
  for (std::vector<Path> folders = checkpoints_of(run_folder); !folders.empty(); folders.pop_back()) {
    try {
      return read(folders.back());
    } catch (const DamagedCheckpoint&) {
      continue;
    }
  }
  return {};
}

/// Calls `read` with the checkpoint that a MODEL argument means: a checkpoint folder itself, a run's best if it keeps
/// one, or else its newest. If a job prunes or replaces that one under `read`, it is called again with the next.
void read_model(const Path& model, const std::function<void(const Path& checkpoint)>& read);

/// The line in summary.json. Empty if there is none.
std::string read_summary(const Path& run_folder);

/// Refuses a folder that no run has written to.
RunOnRecord read_run(const Path& run_folder);

/// What a run was started from.
struct Origin {
  std::optional<Path> config;
  std::optional<Path> checkpoint;  ///< The checkpoint given by --from.
  std::string checksum;  ///< The checksum of that checkpoint's manifest, which identifies it even if it is moved.
};

Origin read_origin(const Path& run_folder);
/// Formats origin.json. The paths are relative to the run folder, so they stay valid if the project is copied.
std::string format_origin(const Origin& origin, const Path& run_folder);

}  // namespace lockstep
