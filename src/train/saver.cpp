#include "train/saver.h"

#include <algorithm>
#include <cmath>

#include "lockstep/core/activity.h"
#include "lockstep/formats/checksum.h"
#include "lockstep/replica/weights.h"
#include "train/best_metric.h"
#include "train/changes.h"

namespace lockstep {

Saver::Saver(const Machine& machine, const Task& task, Replica& replica, const History& history, const Plateau& plateau,
             const hub::SourceMetadata& metadata, RunFolder* folder)
    : machine_(machine),
      cluster_(machine.cluster),
      task_(task),
      replica_(replica),
      history_(history),
      plateau_(plateau),
      metadata_(metadata),
      folder_(folder),
      snapshot_(cluster_, replica.plan().states.sharded) {
  if (const auto& best = task.config.checkpoint.best; best && folder_ != nullptr) {
    const std::optional<Manifest> saved = folder_->best();
    if (saved && saved->metrics.contains(best->metric) && measures_the_same(*saved, task)) {
      best_ = {saved->step, saved->metrics.at(best->metric)};
    } else {
      folder_->set_best_aside();
    }
  }
  if (task.config.checkpoint.async && folder_ != nullptr) snapshot_.prepare(checkpoint_contents(replica_));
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
  return writing_.valid() ? 2 * one : one;
}

void Saver::save(int64_t step, bool prune) {
  finish();
  const activity::Phase phase("saving");
  const Stopwatch stopwatch;
  check_replicas(step);
  const CheckpointConfig& config = task_.config.checkpoint;
  const CheckpointContents saved_contents = contents(/*all_copied=*/config.async);
  const auto delete_old = [this, &config, prune] {
    if (prune && folder_ != nullptr) folder_->prune(config.keep, config.keep_every_steps);
  };
  cluster_.on_root([&] {
    find_folder(step);
    folder_->metrics().sync();  // No checkpoint may be ahead of its log.
    if (config.async) {
      writing_ = std::async(std::launch::async, [=, this, saved = manifest(step)] {
        folder_->save(saved, saved_contents);
        delete_old();
        return stopwatch.seconds();
      });
    } else {
      folder_->save(manifest(step), saved_contents);
    }
  });
  if (!config.async) {
    delete_old();
    slowest_seconds_ = std::max(slowest_seconds_.value_or(0), stopwatch.seconds());
  }
  since_save_.restart();
}

bool Saver::rescue(int64_t step) {
  const auto succeeds = [](const std::function<void()>& action) {
    try {
      action();
      return true;
    } catch (const SharedError&) {
      return false;  // Report the original failure, not this one.
    }
  };
  succeeds([&] { finish(); });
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
  if (!replica_.plan().states.sharded.empty()) finish();  // A background save may still be reading the snapshot.
  check_replicas(step);
  const CheckpointContents saved_contents = contents(/*all_copied=*/false);
  cluster_.on_root([&] {
    find_folder(step);
    if (starts_over) folder_->set_best_aside();
    Manifest saved = manifest(step);
    saved.metrics[best->metric] = value;
    folder_->save_best(saved, saved_contents);
  });
  best_ = {step, value};
}

void Saver::poll() {
  if (!writing_.valid() || writing_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return;
  slowest_seconds_ = std::max(slowest_seconds_.value_or(0), writing_.get());
}

void Saver::finish() {
  if (!task_.config.checkpoint.async) return;
  const activity::Phase phase("saving");
  cluster_.on_root([&] {
    if (writing_.valid()) writing_.wait();
    poll();
  });
}

void Saver::check_replicas(int64_t step) const {
  const CheckpointContents contents = checkpoint_contents(replica_, FrozenWeights::kAsStored);
  Digest digest;
  cluster_.together([&] {
    std::vector<float> buffer(kPieceBytes / sizeof(float));
    for (const auto& [name, type] : contents.model) {
      for (int64_t offset = 0; offset < type.bytes(); offset += kPieceBytes) {
        const auto piece = std::span(buffer).first(std::min(kPieceBytes, type.bytes() - offset) / sizeof(float));
        contents.read(name, offset, std::as_writable_bytes(piece));
        if (cluster_.size() > 1) digest.add(std::as_bytes(piece));
        activity::pulse();
        if (all_finite(piece)) continue;
        fail("step {}: training diverged: {} is not finite, and was not saved; lower optimizer.learning_rate", step,
             name);
      }
    }
  });

  // Compare the ranks' checksums, and take the majority to be right.
  const std::vector<std::string> digests = cluster_.gather(std::to_string(digest.crc32));
  std::map<std::string, int> votes;
  for (const std::string& each : digests) ++votes[each];
  if (votes.size() == 1) return;
  const auto odd = std::ranges::min_element(digests.rbegin(), digests.rend(), {},
                                            [&](const std::string& each) { return votes[each]; });
  throw SharedError(
      ExitStatus::kFailed,
      fmt::format("step {}: the weights of {} differ from the other ranks', and were not saved; run `lockstep "
                  "doctor` there, then start the same command again",
                  step, cluster_.describe(static_cast<int>(digests.rend() - odd) - 1)));
}

CheckpointContents Saver::contents(bool all_copied) {
  CheckpointContents all = checkpoint_contents(replica_);
  all.attachments = task_.tokenizer;
  all.attachments.insert(metadata_.files().begin(), metadata_.files().end());
  all.read = snapshot_.take(all, all_copied);
  return all;
}

Manifest Saver::manifest(int64_t step) const {
  Backend& backend = machine_.backend;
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
          .plateau = plateau_};
}

}  // namespace lockstep
