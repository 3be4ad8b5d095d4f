#include "lockstep/train/run_folder.h"

#include <cstring>
#include <vector>

#include "lockstep/core/error.h"
#include "lockstep/core/log.h"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

/// Moves the old checkpoints aside. A symlink or mount point stays, since the new run should save on that disk too, and
/// the old checkpoints then move into a subfolder of it, the newest last.
void set_checkpoints_aside(const Path& checkpoints, const Path& aside) {
  if (!fs::is_symlink(checkpoints)) {
    std::error_code is_a_mount_point;
    fs::rename(checkpoints, aside / kCheckpoints, is_a_mount_point);
    if (!is_a_mount_point) return sync_folder(aside);
  }
  const Path inner = fs::canonical(checkpoints) / aside.filename();
  fs::create_directory(inner);
  fs::create_directory_symlink(inner, aside / kCheckpoints);
  while (const auto best = find_best_checkpoint(checkpoints)) commit_rename(*best, inner / best->filename());
  for (const Path& folder : list_checkpoints(checkpoints)) commit_rename(folder, inner / folder.filename());
}

/// Moves aside exactly the files that a new run would overwrite, whether an old run's or the user's. The checkpoints
/// move last, so that the old run can be resumed until then.
void set_aside(const Path& folder) {
  std::vector<const char*> names{kSummary, kReport, kClasses,    kPredictions, kMemory, kEvents,
                                 kConfig,  kOrigin, kSuperseded, kHookState,   kMetrics};
  std::erase_if(names, [&](const char* name) { return !fs::exists(folder / name); });
  const bool has_checkpoints = newest_checkpoint(folder) || find_best_checkpoint(folder / kCheckpoints);
  if (names.empty() && !has_checkpoints) return;

  std::string name;
  const auto is_taken = [&] { return fs::exists(folder / name) || is_present(folder / kCheckpoints / name); };
  for (int number = 1; name.empty() || is_taken(); ++number) name = fmt::format("previous-{}", number);
  const Path aside = folder / name;
  fs::create_directory(aside);
  for (const char* file : names) commit_rename(folder / file, aside / file);
  if (has_checkpoints) set_checkpoints_aside(folder / kCheckpoints, aside);
  log::info("what was in the run folder is now in {}", aside.string());
}

/// Whether the folder holds only an earlier launch of this same config that recorded nothing.
bool is_false_start(const Path& folder, const std::string& config) {
  std::error_code missing;
  return fs::file_size(folder / kMetrics, missing) == 0 && fs::is_empty(folder / kCheckpoints, missing) &&
         read_run(folder).config == config;
}

[[noreturn]] void refuse_folder(const Path& folder, const std::string& cause) {
  refuse("output_dir {} cannot be written ({}); choose another with --output", folder.string(), cause);
}

}  // namespace

RunFolder::RunFolder(const Config& config, const Record& memory_plan, Launch launch, std::unique_ptr<RunLock> lock,
                     Hooks& hooks)
    : folder_(config.output_dir.value()),
      config_(config.text()),
      memory_plan_(memory_plan.json() + "\n"),
      launch_(std::move(launch)),
      lock_(std::move(lock)),
      hooks_(hooks) {
  make_and_lock();
  try {
    for (const Path& checkpoint : launch_.damaged) {
      log::warn("a damaged checkpoint is kept as {}", set_checkpoint_aside(checkpoint, "damaged").string());
    }
    if (launch_.is_new_run && !is_false_start(folder_, config_)) set_aside(folder_);
    fs::create_directories(folder_ / kCheckpoints);
    if (fs::is_symlink(folder_ / kCheckpoints)) linked_disk_ = fs::canonical(folder_ / kCheckpoints);
    mend_link();
    remove_temporaries(folder_);
    tidy_checkpoints(folder_ / kCheckpoints);
    const Path probe = temporary_name(folder_ / kCheckpoints / "probe");
    fs::create_directory(probe);
    fs::remove(probe);

    write_descriptions();
    metrics_.emplace(folder_ / kMetrics, launch_.steps_done, folder_ / kSuperseded);
    events_.emplace(folder_ / kEvents, launch_.steps_done);
    fs::remove(folder_ / kSummary);  // The summary described the previous launch.
  } catch (const fs::filesystem_error& error) {
    refuse_folder(folder_, error.code().message());
  } catch (const Error& error) {
    refuse_folder(folder_, error.what());
  }
}

void RunFolder::make_and_lock() {
  if (std::error_code error; !fs::create_directories(folder_, error) && error) refuse_folder(folder_, error.message());
  if (!lock_) lock_ = RunLock::take(folder_, launch_.host);
  if (!lock_) refuse_folder(folder_, std::strerror(errno));
  anchor_.emplace(File::open(folder_));
}

// Repairs the `checkpoints` symlink: a relative link points elsewhere once the run folder has moved.
void RunFolder::mend_link() const {
  if (!linked_disk_) return;
  const Path link = folder_ / kCheckpoints;
  fs::create_directories(*linked_disk_);
  std::error_code error;
  if (!fs::equivalent(link, *linked_disk_, error)) {
    fs::remove(link);
    fs::create_directory_symlink(*linked_disk_, link);
  }
  // Errors are ignored: not every filesystem has symlinks, and this one is only a safeguard.
  fs::remove(link / kOwner, error);
  fs::create_directory_symlink(fs::canonical(folder_), link / kOwner, error);
}

void RunFolder::write_descriptions() const {
  replace_file(folder_ / kConfig, config_);
  replace_file(folder_ / kMemory, memory_plan_);
  replace_file(folder_ / kOrigin, format_origin(launch_.origin, folder_));
}

bool RunFolder::is_in_place() const { return lock_ && anchor_->is_at(folder_) && is_present(folder_ / kMetrics); }

void RunFolder::find_again(int64_t step) {
  const Path before = folder_;
  std::error_code removed;
  const Path now = fs::read_symlink(anchor_->through_descriptor(), removed);
  const bool moved = !anchor_->is_at(before) && anchor_->is_at(now);
  if (moved) folder_ = now;
  // Anything else that has taken the old name is not ours, so find an unused name.
  for (int number = 2; !anchor_->is_at(folder_) && is_present(folder_) && !fs::is_empty(folder_); ++number) {
    folder_ = fmt::format("{}-{}", before.string(), number);
  }
  lock_.reset();
  make_and_lock();
  mend_link();
  write_descriptions();
  metrics_->move_to(folder_ / kMetrics);
  events_.emplace(folder_ / kEvents, step);
  hooks_.set_run_folder(folder_);
  log::warn("the run folder {} has been {}; the run goes on, and is saved in {}", before.string(),
            moved ? "moved" : "removed", folder_.string());
}

void RunFolder::append(const Record& record) {
  metrics_->append(record);
  events_->append(record);
}

std::unique_ptr<CheckpointDraft> RunFolder::begin_checkpoint(Manifest manifest, CheckpointDraft::Kind kind) const {
  lock_->check_still_held();
  return std::make_unique<CheckpointDraft>(folder_ / kCheckpoints, std::move(manifest), kind);
}

void RunFolder::finish_checkpoint(const CheckpointDraft& draft, const std::function<Path()>& commit) const {
  lock_->check_still_held();
  hooks_.on_checkpoint(draft.step(), commit());
}

std::optional<Manifest> RunFolder::best() const {
  const Path best = folder_ / kCheckpoints / kBestCheckpoint;
  if (!fs::exists(best)) return {};
  try {
    return Checkpoint(best).manifest();
  } catch (const DamagedCheckpoint& error) {
    log::warn("{}; it is kept as {}", error.what(), set_checkpoint_aside(best, "damaged").string());
    return {};
  }
}

void RunFolder::set_best_aside() const {
  const Path best = folder_ / kCheckpoints / kBestCheckpoint;
  if (!fs::exists(best)) return;
  log::info("the evaluation now measures something else, so the best starts over; the old one is kept as {}",
            set_checkpoint_aside(best, "earlier").string());
}

void RunFolder::prune(int64_t keep, int64_t keep_every_steps) const {
  try {
    keep_newest_checkpoints(folder_ / kCheckpoints, keep, keep_every_steps,
                            std::bind_front(&Hooks::defer_pruning, &hooks_));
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
