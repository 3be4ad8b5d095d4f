#include "train/saver.h"

#include <algorithm>
#include <utility>

#include "lockstep/core/activity.h"
#include "lockstep/replica/weights.h"
#include "train/best_metric.h"
#include "train/changes.h"
#include "train/replica_check.h"

namespace lockstep {
namespace {

bool succeeds(const std::function<void()>& action) {
  try {
    action();
    return true;
  } catch (const SharedError&) {
    return false;  // Report the original failure, not this one.
  }
}

}  // namespace

Saver::Saver(const Machine& machine, const Task& task, Replica& replica, const History& history, const Plateau& plateau,
             const Attachments& attachments, RunFolder* folder)
    : machine_(machine),
      cluster_(machine.cluster),
      task_(task),
      replica_(replica),
      history_(history),
      plateau_(plateau),
      attachments_(attachments),
      folder_(folder) {
  if (const auto& best = task.config.checkpoint.best; best && folder_ != nullptr) {
    const std::optional<Manifest> saved = folder_->best();
    if (saved && saved->metrics.contains(best->metric) && measures_the_same(*saved, task)) {
      best_ = {saved->step, saved->metrics.at(best->metric)};
    } else {
      folder_->set_best_aside();
    }
  }
  if (task.config.checkpoint.async && task.config.output_dir) snapshot_.prepare(own_pieces(contents()));
}

bool Saver::is_due() const {
  const double minutes = task_.config.checkpoint.every_minutes;
  return folder_ != nullptr && minutes > 0 && since_save_.seconds() >= 60 * minutes;
}

double Saver::expected_seconds() const {
  constexpr double kSlowDisk = 50e6;  // Bytes a second.
  if (folder_ == nullptr) return 0;
  const double one =
      slowest_seconds_ ? 2 * *slowest_seconds_ : static_cast<double>(replica_.plan().checkpoint_bytes()) / kSlowDisk;
  return writing_.valid() || pending_ ? 2 * one : one;
}

void Saver::save(int64_t step, bool prune) {
  finish();
  const activity::Phase phase("saving");
  since_start_of_save_.restart();
  prunes_ = prune;
  check_replicas(replica_, cluster_, step);
  cluster_.on_root([&] {
    find_folder(step);
    folder_->metrics().sync();  // No checkpoint may be ahead of its log.
  });
  const bool in_background = task_.config.checkpoint.async;
  write(manifest(step), CheckpointDraft::Kind::kStep, in_background);
  if (!in_background) end_save();
  since_save_.restart();
}

void Saver::write(Manifest manifest, CheckpointDraft::Kind kind, bool in_background) {
  CheckpointContents saved;
  cluster_.together([&] {
    saved = contents();
    if (in_background) snapshot_.take(own_pieces(saved), saved);
  });
  if (is_sharded()) {
    std::unique_ptr<ShardedSave> save = begin_sharded(manifest, saved, kind, in_background);
    if (!in_background) return save->commit(folder_);
    pending_ = {manifest, std::move(saved), manifest.step, std::move(save)};
    return;
  }
  const auto write_alone = [this, manifest = std::move(manifest), kind, saved = std::move(saved)] {
    const std::unique_ptr<CheckpointDraft> draft = folder_->begin_checkpoint(manifest, kind);
    folder_->finish_checkpoint(*draft, [&] { return draft->write(saved); });
  };
  if (!in_background) return cluster_.on_root(write_alone);
  cluster_.on_root([&] {
    writing_ = std::async(std::launch::async, [this, write_alone] {
      write_alone();
      delete_old();
      return since_start_of_save_.seconds();
    });
  });
}

std::unique_ptr<ShardedSave> Saver::begin_sharded(Manifest manifest, CheckpointContents contents,
                                                  CheckpointDraft::Kind kind, bool in_background) const {
  std::unique_ptr<CheckpointDraft> draft;
  cluster_.on_root([&] { draft = folder_->begin_checkpoint(std::move(manifest), kind); });
  return std::make_unique<ShardedSave>(cluster_, replica_.plan().states, std::move(draft), std::move(contents),
                                       in_background);
}

void Saver::commit_pending() {
  PendingSave pending = std::exchange(pending_, std::nullopt).value();
  if (pending.save->is_astray()) {
    cluster_.together([&] { pending.save.reset(); });
    cluster_.on_root([&] {
      find_folder(pending.newest_step);
      remove_temporaries(folder_->path() / kCheckpoints);
    });
    pending.save = begin_sharded(pending.manifest, pending.contents, CheckpointDraft::Kind::kStep, false);
  }
  pending.save->commit(folder_);
  end_save();
}

void Saver::delete_old() const {
  const CheckpointConfig& config = task_.config.checkpoint;
  if (prunes_ && folder_ != nullptr) folder_->prune(config.keep, config.keep_every_steps);
}

void Saver::end_save() {
  delete_old();
  slowest_seconds_ = std::max(slowest_seconds_.value_or(0), since_start_of_save_.seconds());
}

bool Saver::rescue(int64_t step) {
  finish_after_failure();
  bool saved = false;
  return succeeds([&] {
    cluster_.on_root([&] {
      find_folder(step);
      const std::optional<Path> newest = newest_checkpoint(folder_->path());
      saved = newest && step_of(*newest) == step;
    });
    if (cluster_.broadcast_flag(saved)) return;
    save(step, /*prune=*/false);
    finish();
  });
}

void Saver::find_folder(int64_t step) {
  if (folder_->is_in_place()) return;
  if (writing_.valid()) writing_.wait();
  folder_->find_again(step);
  if (!find_best_checkpoint(folder_->path() / kCheckpoints)) best_.reset();
}

void Saver::keep_if_best(int64_t step, const Record& metrics) {
  const std::optional<BestConfig>& best = task_.config.checkpoint.best;
  if (!best || !task_.config.output_dir) return;
  const double value = metrics.number(best->metric);
  // Each task of a continual run enlarges the evaluation set, so the best value resets with each phase.
  const bool starts_over = best_ && task_.schedule.phase_of(best_->step) != task_.schedule.phase_of(step);
  if (!cluster_.broadcast_flag(!best_ || starts_over || is_better(*best, value, best_->value))) return;

  const activity::Phase phase("saving");
  check_replicas(replica_, cluster_, step);
  cluster_.on_root([&] {
    find_folder(step);
    if (starts_over) folder_->set_best_aside();
  });
  Manifest saved = manifest(step);
  saved.metrics[best->metric] = value;
  write(std::move(saved), CheckpointDraft::Kind::kBest, /*in_background=*/false);
  best_ = {step, value};
}

void Saver::poll() {
  if (!writing_.valid() || writing_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return;
  slowest_seconds_ = std::max(slowest_seconds_.value_or(0), writing_.get());
}

void Saver::commit_if_written(int64_t step) {
  if (!pending_) return;
  pending_->newest_step = step;
  if (pending_->save->is_written()) finish();
}

void Saver::finish() {
  if (!task_.config.checkpoint.async) return;
  const activity::Phase phase("saving");
  if (pending_) commit_pending();
  cluster_.on_root([&] {
    if (writing_.valid()) writing_.wait();
    poll();
  });
}

void Saver::finish_after_failure() {
  succeeds([&] { finish(); });
}

CheckpointContents Saver::contents() const {
  CheckpointContents all = checkpoint_contents(replica_);
  all.attachments = attachments_;
  return all;
}

std::vector<Piece> Saver::own_pieces(const CheckpointContents& contents) const {
  return pieces_saved_by(cluster_.rank(), contents, replica_.plan().states);
}

Manifest Saver::manifest(int64_t step) const {
  Backend& backend = machine_.backend;
  const Sharding& sharding = replica_.plan().options.sharding;
  return {.step = step,
          .data_position = replica_.data_position(),
          .micro_batch_size = replica_.plan().options.micro_batch_size,
          .ranks = cluster_.size(),
          .config = task_.config.text(),
          .engines = backend.engine_choices() != nullptr ? *backend.engine_choices() : EngineChoices{},
          .data_checksum = task_.data.digest.crc32,
          .threads = machine_.threads,
          .platform = backend.platform(),
          .history = history_,
          .loss_chunk = replica_.plan().options.loss_chunk,
          .samples = sample_counts(task_.data),
          .split = task_.data.split,
          .plateau = plateau_,
          .shard_ranks = sharding.ranks,
          .shard_weights = sharding.level == Sharding::Level::kWeights,
          .recompute = replica_.plan().options.recompute,
          .fusions = replica_.plan().options.fusions};
}

}  // namespace lockstep
