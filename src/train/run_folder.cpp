#include "lockstep/train/run_folder.h"

#include <vector>

#include "lockstep/core/error.h"
#include "lockstep/core/log.h"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

constexpr const char* kCheckpoints = "checkpoints";
constexpr const char* kConfig = "config.json";
constexpr const char* kMetrics = "metrics.jsonl";
constexpr const char* kSummary = "summary.json";

std::string text_if_present(const Path& path) {
  if (std::error_code ignored; !fs::is_regular_file(path, ignored)) return "";
  const File file = File::open(path);
  return file.read_text(0, file.size());
}

/// Moves away what a new run would overwrite, be it an old run's or the user's own, and nothing else. The checkpoints
/// go last: until then the old run resumes.
void set_aside(const Path& folder) {
  std::vector<const char*> names{kSummary, kConfig, kMetrics};
  std::erase_if(names, [&](const char* name) { return !fs::exists(folder / name); });
  if (newest_checkpoint(folder)) names.push_back(kCheckpoints);
  if (names.empty()) return;

  Path aside;
  for (int number = 1; fs::exists(aside = folder / fmt::format("previous-{}", number)); ++number) {
  }
  fs::create_directory(aside);
  for (const char* name : names) commit_rename(folder / name, aside / name);
  log::info("what was in the run folder is now in {}", aside.string());
}

}  // namespace

std::optional<Path> newest_checkpoint(const Path& run_folder) {
  const std::vector<Path> checkpoints = list_checkpoints(run_folder / kCheckpoints);
  return checkpoints.empty() ? std::nullopt : std::optional(checkpoints.back());
}

Path find_model(const Path& model) {
  if (is_checkpoint(model)) return model;
  if (const auto newest = newest_checkpoint(model)) return *newest;
  refuse("{} is neither a checkpoint nor a run folder that has one; check the path", model.string());
}

std::string read_summary(const Path& run_folder) {
  const std::string text = text_if_present(run_folder / kSummary);
  return text.substr(0, text.find('\n'));
}

RunFolder::RunFolder(Path folder, const Config& config, int64_t steps_done, bool fresh) : folder_(std::move(folder)) {
  const auto refuse_folder = [&](const std::string& cause) {
    refuse("output_dir {} cannot be written ({}); choose another with --output", folder_.string(), cause);
  };
  try {
    // The same config with no checkpoint is this run, killed early; there is nothing to keep of that.
    const bool retried = !fresh && text_if_present(folder_ / kConfig) == config.resolved;
    if (steps_done == 0 && !retried) set_aside(folder_);
    fs::create_directories(folder_ / kCheckpoints);
    remove_temporaries(folder_);
    remove_temporaries(folder_ / kCheckpoints);
    const Path probe = temporary_name(folder_ / kCheckpoints / "probe");
    fs::create_directory(probe);
    fs::remove(probe);

    replace_file(folder_ / kConfig, config.resolved);
    metrics_.emplace(folder_ / kMetrics, steps_done);
    fs::remove(folder_ / kSummary);  // It spoke of the launch before.
  } catch (const fs::filesystem_error& error) {
    refuse_folder(error.code().message());
  } catch (const Error& error) {
    refuse_folder(error.what());
  }
}

void RunFolder::save(const Manifest& manifest, const CheckpointContents& contents) {
  metrics_->sync();
  save_checkpoint(folder_ / kCheckpoints, manifest, contents);
}

void RunFolder::prune(int64_t keep) const {
  try {
    keep_newest_checkpoints(folder_ / kCheckpoints, keep);
  } catch (const std::exception& error) {
    log::warn("an old checkpoint could not be deleted: {}", error.what());  // No reason to stop training.
  }
}

void RunFolder::write_summary(const Record& summary) const { replace_file(folder_ / kSummary, summary.json() + "\n"); }

}  // namespace lockstep
