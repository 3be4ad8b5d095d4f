#include "lockstep/train/run_folder.h"

#include <algorithm>
#include <array>

#include "lockstep/core/error.h"
#include "lockstep/core/log.h"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

constexpr const char* kCheckpoints = "checkpoints";
constexpr const char* kConfig = "config.json";
constexpr const char* kMetrics = "metrics.jsonl";
constexpr const char* kSummary = "summary.json";

/// Only our own files move, since the folder may hold others. The checkpoints go last: until then the run resumes.
void set_aside(const Path& folder) {
  constexpr std::array kOurs{kSummary, kConfig, kMetrics, kCheckpoints};
  const auto is_there = [&](const char* name) { return fs::exists(folder / name); };
  if (std::ranges::none_of(kOurs, is_there)) return;

  Path aside;
  for (int number = 1; fs::exists(aside = folder / fmt::format("previous-{}", number)); ++number) {
  }
  fs::create_directory(aside);
  for (const char* name : kOurs) {
    if (is_there(name)) commit_rename(folder / name, aside / name);
  }
  log::info("what was in the run folder is now in {}", aside.string());
}

}  // namespace

std::optional<Path> newest_checkpoint(const Path& run_folder) {
  const std::vector<Path> checkpoints = list_checkpoints(run_folder / kCheckpoints);
  return checkpoints.empty() ? std::nullopt : std::optional(checkpoints.back());
}

Path find_model(const Path& model) {
  if (std::error_code ignored; fs::exists(model / "manifest.json", ignored)) return model;
  if (const auto newest = newest_checkpoint(model)) return *newest;
  refuse("{} is neither a checkpoint nor a run folder that has one; check the path", model.string());
}

RunFolder::RunFolder(Path folder, const Config& config, int64_t steps_done, bool fresh) : folder_(std::move(folder)) {
  const auto refuse_folder = [&](const std::string& cause) {
    refuse("output_dir {} cannot be written ({}); choose another with --output", folder_.string(), cause);
  };
  try {
    // In a folder that no run has used, a config.json is somebody's own file.
    if (fresh || !fs::exists(folder_ / kCheckpoints)) set_aside(folder_);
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
