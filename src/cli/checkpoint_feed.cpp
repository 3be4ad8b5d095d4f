#include "cli/checkpoint_feed.h"

#include <thread>

#include "lockstep/checkpoint/run_lock.h"
#include "lockstep/core/activity.h"
#include "lockstep/core/log.h"
#include "lockstep/report/record.h"
#include "lockstep/saved/run_files.h"

namespace lockstep::cli {

namespace fs = std::filesystem;

CheckpointFeed::CheckpointFeed(Path run_folder) : run_folder_(std::move(run_folder)) {
  if (holds_model(run_folder_) || is_checkpoint(run_folder_)) {
    refuse("--watch needs a run folder, and {} is one checkpoint", run_folder_.string());
  }
  std::error_code error;
  const fs::file_status status = fs::status(run_folder_, error);
  if (fs::exists(status) ? !fs::is_directory(status) : error == std::errc::not_a_directory) {
    refuse("--watch needs a run folder, and {} is a file or lies in one; check the path", run_folder_.string());
  }
  was_there_ = fs::exists(status);
  if (!newest_checkpoint(run_folder_)) log::info("waiting for a checkpoint in {}", run_folder_.string());
}

std::unique_ptr<SavedModel> CheckpointFeed::next() {
  const activity::Phase phase("waiting for a checkpoint");
  for (;; std::this_thread::sleep_for(std::chrono::milliseconds(200))) {
    activity::pulse();
    // Read first: a summary is written after the last checkpoint.
    const std::string summary = read_summary(run_folder_);
    if (std::unique_ptr<SavedModel> model = open_unseen()) return model;
    const std::string status = field_of(summary, "status");
    if (status == "completed") return nullptr;
    if (status == "failed") fail("the run in {} has failed: {}", run_folder_.string(), field_of(summary, "error"));
    check_heartbeat();
    const bool is_there = is_present(run_folder_);
    if (std::exchange(was_there_, is_there) && !is_there) fail("{} has been moved or removed", run_folder_.string());
  }
}

std::unique_ptr<SavedModel> CheckpointFeed::open_unseen() {
  for (const Path& folder : checkpoints_of(run_folder_)) {
    std::error_code pruned;
    const fs::file_time_type time = fs::last_write_time(folder / kManifestFile, pruned);
    // After --fresh the steps start again, and only the time tells a new checkpoint from one that has been seen.
    if (step_of(folder) <= last_step_ && time <= latest_time_) continue;
    try {
      auto model = std::make_unique<SavedModel>(folder);
      last_step_ = step_of(folder).value();
      latest_time_ = std::max(latest_time_, time);
      return model;
    } catch (const Error&) {
      if (is_present(folder)) throw;  // If it is gone, the job has just pruned it.
    }
  }
  return nullptr;
}

// A job that is killed writes no summary, and leaves its lock.
void CheckpointFeed::check_heartbeat() {
  constexpr double kSecondsOfSilence = 60;
  const std::string before = std::exchange(heartbeat_, RunLock::heartbeat(run_folder_));
  if (heartbeat_.empty() || heartbeat_ != before) since_beat_.restart();
  if (since_beat_.seconds() < kSecondsOfSilence) return;
  fail("the job that trained in {} has died: it has not touched its lock for {} s", run_folder_.string(),
       kSecondsOfSilence);
}

}  // namespace lockstep::cli
