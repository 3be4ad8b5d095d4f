#include "lockstep/train/run_folder.h"

#include <cstring>
#include <vector>

#include "lockstep/core/error.h"
#include "lockstep/core/log.h"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

constexpr const char* kEvents = "tensorboard";
constexpr const char* kMemory = "memory.json";
constexpr const char* kReport = "report.html";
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
  std::vector<const char*> names{kSummary, kReport, kMemory, kEvents, kConfig, kMetrics};
  std::erase_if(names, [&](const char* name) { return !fs::exists(folder / name); });
  if (newest_checkpoint(folder) || is_checkpoint(folder / kCheckpoints / kBestCheckpoint)) {
    names.push_back(kCheckpoints);
  }
  if (names.empty()) return;

  Path aside;
  for (int number = 1; fs::exists(aside = folder / fmt::format("previous-{}", number)); ++number) {
  }
  fs::create_directory(aside);
  for (const char* name : names) commit_rename(folder / name, aside / name);
  log::info("what was in the run folder is now in {}", aside.string());
}

}  // namespace

std::vector<Path> checkpoints_of(const Path& run_folder) { return list_checkpoints(run_folder / kCheckpoints); }

std::optional<Path> newest_checkpoint(const Path& run_folder) {
  const std::vector<Path> checkpoints = checkpoints_of(run_folder);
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

RunOnRecord read_run(const Path& run_folder) {
  if (std::error_code ignored; !fs::is_regular_file(run_folder / kMetrics, ignored)) {
    refuse("{} is not a run folder, as it has no {}; check the path", run_folder.string(), kMetrics);
  }
  return {run_folder.string(), run_folder / kMetrics, text_if_present(run_folder / kConfig),
          text_if_present(run_folder / kSummary), text_if_present(run_folder / kMemory)};
}

RunFolder::RunFolder(const Config& config, const Record& memory_plan, int64_t steps_done, bool fresh,
                     std::span<const Path> damaged, std::unique_ptr<RunLock> lock, const std::string& host)
    : folder_(config.output_dir.value()), lock_(std::move(lock)) {
  const auto refuse_folder = [&](const std::string& cause) {
    refuse("output_dir {} cannot be written ({}); choose another with --output", folder_.string(), cause);
  };
  if (std::error_code error; !fs::create_directories(folder_, error) && error) refuse_folder(error.message());
  if (!lock_) lock_ = RunLock::take(folder_, host);
  if (!lock_) refuse_folder(std::strerror(errno));
  try {
    for (const Path& checkpoint : damaged) {
      log::warn("a damaged checkpoint is kept as {}", set_checkpoint_aside(checkpoint).string());
    }
    // The same config with no checkpoint is this run, killed early; there is nothing to keep of that.
    const bool retried = !fresh && text_if_present(folder_ / kConfig) == config.resolved;
    if (steps_done == 0 && !retried) set_aside(folder_);
    fs::create_directories(folder_ / kCheckpoints);
    remove_temporaries(folder_);
    tidy_checkpoints(folder_ / kCheckpoints);
    const Path probe = temporary_name(folder_ / kCheckpoints / "probe");
    fs::create_directory(probe);
    fs::remove(probe);

    replace_file(folder_ / kConfig, config.resolved);
    replace_file(folder_ / kMemory, memory_plan.json() + "\n");
    metrics_.emplace(folder_ / kMetrics, steps_done);
    events_.emplace(folder_ / kEvents, steps_done);
    fs::remove(folder_ / kSummary);  // It spoke of the launch before.
  } catch (const fs::filesystem_error& error) {
    refuse_folder(error.code().message());
  } catch (const Error& error) {
    refuse_folder(error.what());
  }
}

void RunFolder::append(const Record& record) {
  metrics_->append(record);
  events_->append(record);
}

void RunFolder::save(const Manifest& manifest, const CheckpointContents& contents) const {
  lock_->check_still_held();
  save_checkpoint(folder_ / kCheckpoints, manifest, contents);
}

void RunFolder::save_best(const Manifest& manifest, const CheckpointContents& contents) const {
  lock_->check_still_held();
  save_best_checkpoint(folder_ / kCheckpoints, manifest, contents);
}

std::optional<double> RunFolder::best_value(const std::string& metric) const {
  const Path best = folder_ / kCheckpoints / kBestCheckpoint;
  if (!fs::exists(best)) return {};
  try {
    const Checkpoint checkpoint(best);
    const std::map<std::string, double>& metrics = checkpoint.manifest().metrics;
    return metrics.contains(metric) ? std::optional(metrics.at(metric)) : std::nullopt;
  } catch (const DamagedCheckpoint& error) {
    log::warn("{}; it is kept as {}", error.what(), set_checkpoint_aside(best).string());
    return {};
  }
}

void RunFolder::prune(int64_t keep, int64_t keep_every_steps) const {
  try {
    keep_newest_checkpoints(folder_ / kCheckpoints, keep, keep_every_steps);
  } catch (const std::exception& error) {
    log::warn("an old checkpoint could not be deleted: {}", error.what());  // No reason to stop training.
  }
}

void RunFolder::write_summary(const Record& summary) const {
  lock_->check_still_held();
  RunOnRecord run = read_run(folder_);
  run.name = folder_.filename();
  run.summary = summary.json() + "\n";
  replace_file(folder_ / kReport, report_page({run}));
  replace_file(folder_ / kSummary, run.summary);
}

}  // namespace lockstep
