#include "lockstep/train/resume.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <tuple>

#include "lockstep/core/log.h"
#include "lockstep/formats/checksum.h"
#include "lockstep/report/record.h"
#include "train/best_metric.h"
#include "train/changes.h"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

/// Joins the texts of the changes whose effect is at least as severe as `least`.
std::string list_from(Effect least, const std::vector<Change>& changes) {
  std::vector<std::string> texts;
  for (const Change& change : changes) {
    if (change.effect >= least) texts.push_back(change.text);
  }
  return fmt::format("{}", fmt::join(texts, "; "));
}

bool sets_the_length(const Change& change) {
  return change.key == "train.steps" || change.key == "train.epochs" || change.key == "train.tokens";
}

/// Refuses a `checkpoints` symlink that belongs to another run. `cp -r` copies a symlink as it is, and the copied run
/// would then write and prune the original's checkpoints.
void refuse_borrowed_checkpoints(const Path& folder) {
  const Path checkpoints = folder / kCheckpoints;
  std::error_code gone;
  const Path owner = fs::read_symlink(checkpoints / kOwner, gone);
  if (gone || fs::equivalent(owner, folder, gone) || !fs::equivalent(owner / kCheckpoints, checkpoints, gone)) return;
  refuse("{} leads to the checkpoints of the run in {}; give this run a folder of its own there, with a copy of them",
         checkpoints.string(), owner.string());
}

/// Refuses to resume another config's run. Two config files with the same name have the same default run folder.
void refuse_another_configs_run(const Path& folder, const Origin& recorded, const Origin& now) {
  if (!recorded.config || !now.config || folder != usual_output_dir(*now.config)) return;
  if (std::error_code gone; fs::equivalent(*recorded.config, *now.config, gone) || !is_present(*recorded.config))
    return;
  refuse("{} is the run of {}. Choose another folder with --output, or pass --resume to go on with that run",
         folder.string(), recorded.config->string());
}

/// Refuses a changed config when no step is left to train, so that a sweep does not take one job's result for the next
/// job's.
void refuse_changes_without_effect(std::vector<Change> changes, const StartingPoint& start, const Task& task,
                                   bool may_owe_evaluation) {
  const int64_t step = start.checkpoint->manifest().step;
  // A run that is shortened to end at this step still has its old length and warm-up in its checkpoint.
  if (step == task.schedule.total_steps() && std::ranges::any_of(changes, sets_the_length)) {
    std::erase_if(
        changes, [](const Change& change) { return sets_the_length(change) || change.key == "schedule.warmup_steps"; });
  }
  // A launch that failed or was stopped in its last evaluation may need other data or less memory to finish it.
  if (may_owe_evaluation) {
    std::erase_if(changes, [](const Change& change) {
      return !sets_the_length(change) && !change.key.starts_with("schedule") && !change.key.starts_with("optimizer");
    });
  }
  const std::string texts = list_from(Effect::kCourse, changes);
  if (texts.empty()) return;
  refuse(
      "{}, but the run in {} is already at step {}, and has no step left for that to act on. Choose another folder "
      "with --output, pass --fresh to start anew, or {}",
      texts, task.config.output_dir.value().string(), step,
      step < task.schedule.total_steps() && task.config.train.patience ? "raise train.patience"
                                                                       : "let it take more steps");
}

/// Refuses changes that cannot continue from the checkpoint, and records in `start` what the others require.
void weigh_changes(StartingPoint& start, const Task& task, ResumePolicy policy, int64_t last_step) {
  const Manifest& manifest = start.checkpoint->manifest();
  const std::string folder = start.checkpoint->folder();
  const std::vector<Change> changes = at_place(folder, [&] { return changes_since(manifest, task); });
  // A run that has stopped early is complete at that step.
  const bool stopped_early = !start.branches && is_out_of_patience(plateau_for(task, manifest), task.config.train);
  const int64_t total_steps = stopped_early ? manifest.step : task.schedule.total_steps();
  last_step = std::min(last_step, total_steps);
  if (start.branches) {
    if (manifest.step >= last_step) {
      refuse("--from {} is of step {}, and this job ends at step {}; let it take more steps", folder, manifest.step,
             last_step);
    }
  } else {
    const std::string summary = read_summary(task.config.output_dir.value());
    const std::string status =
        field_of(summary, "step") == std::to_string(manifest.step) ? field_of(summary, "status") : "";
    const bool said_so =
        manifest.step >= last_step && status == (manifest.step >= total_steps ? "completed" : "stopped");
    if (said_so || manifest.step >= total_steps) {
      refuse_changes_without_effect(changes, start, task, /*may_owe_evaluation=*/!said_so);
    }
    if (const std::string texts = list_from(Effect::kExperiment, changes);
        !texts.empty() && policy == ResumePolicy::kIfUnchanged) {
      refuse("the job differs from that of {}: {}. Pass --resume to go on with the change, or --fresh to start anew",
             folder, texts);
    }
    start.is_done = said_so && start.damaged.empty();
    const bool was_last = status == "completed" || Config::from_text(manifest.config).train.steps == manifest.step;
    start.extends_completed_run = was_last && total_steps > manifest.step;
  }
  for (const Change& change : changes) {
    log::info_line(change.text);
    start.has_other_rates |= sets_the_length(change) || change.key.starts_with("schedule") ||
                             change.key.ends_with("learning_rate") || change.key == "optimizer.groups" ||
                             change.key.ends_with("layer_decay");
    start.has_other_losses |= change.effect == Effect::kData || change.key == "train.label_smoothing";
  }
}

/// Opens the newest undamaged checkpoint, if the run has any checkpoints.
void open_newest_sound(const Path& run_folder, StartingPoint& start) {
  std::vector<std::string> faults;
  for (std::vector<Path> folders = checkpoints_of(run_folder); !folders.empty() && !start.checkpoint;
       folders.pop_back()) {
    try {
      start.checkpoint = std::make_unique<Checkpoint>(folders.back());
    } catch (const DamagedCheckpoint& error) {
      start.damaged.push_back(folders.back());
      faults.emplace_back(error.what());
    }
  }
  if (!start.checkpoint && !faults.empty()) {
    refuse("no checkpoint is sound: {}. Restore one from a backup, or pass --fresh to start anew",
           fmt::join(faults, "; "));
  }
  for (const std::string& fault : faults) {
    log::warn("{}. Going back to step {}", fault, start.checkpoint->manifest().step);
  }
}

std::string checksum_of_checkpoint(const Path& folder) {
  return fmt::format("{:08x}", digest_of(File::open(folder / kManifestFile)).crc32);
}

/// Whether `from` is the checkpoint that this run branched from. Either may have been moved since, and a pruned
/// checkpoint can be recognized only by its name.
bool is_same_source(const Origin& recorded, const Path& from) {
  if (!recorded.checkpoint) return false;
  if (is_checkpoint(from) && from.filename() != kBestCheckpoint)
    return checksum_of_checkpoint(from) == recorded.checksum;
  const Path real = fs::weakly_canonical(fs::absolute(from));
  return *recorded.checkpoint == real ||
         (!is_present(*recorded.checkpoint) && !is_present(from) && recorded.checkpoint->filename() == real.filename());
}

/// Opens the checkpoint to start from. Repeating a --from command resumes the branch, even if its source is gone.
void open_checkpoint(const Config& config, const ResumeOptions& options, StartingPoint& start) {
  const std::optional<Path>& from = options.origin.checkpoint;
  start.origin = options.origin;
  if (config.output_dir && options.policy != ResumePolicy::kNever) {
    const Origin recorded = read_origin(*config.output_dir);
    if (options.policy == ResumePolicy::kIfUnchanged)
      refuse_another_configs_run(*config.output_dir, recorded, options.origin);
    open_newest_sound(*config.output_dir, start);
    if (start.checkpoint && from && !is_same_source(recorded, *from)) {
      refuse("--from starts a new run, and {} holds another; choose a folder with --output, or pass --fresh",
             config.output_dir->string());
    }
    if (!start.origin.config) start.origin.config = recorded.config;
    if (start.checkpoint) start.origin = {start.origin.config, recorded.checkpoint, recorded.checksum};
  }
  if (start.checkpoint || !from) return;
  read_model(*from, [&](const Path& folder) {
    start.checkpoint = std::make_unique<Checkpoint>(folder);
    start.origin.checksum = checksum_of_checkpoint(folder);
  });
  start.branches = true;
  log::info("branching from {}", start.checkpoint->folder().string());
}

}  // namespace

std::optional<Path> checkpoint_to_start_from(const std::optional<Path>& run_folder, const ResumeOptions& options) {
  std::optional<Path> found;
  if (run_folder && options.policy != ResumePolicy::kNever) {
    found = read_newest_sound(*run_folder, [](const Path& folder) {
      read_checkpoint_attachments(folder);
      return std::optional(folder);
    });
  }
  if (!found && options.origin.checkpoint) {
    at_place("--from", [&] { read_model(*options.origin.checkpoint, [&](const Path& folder) { found = folder; }); });
  }
  return found;
}

StartingPoint find_starting_point(const Cluster& cluster, const Task& task, const ResumeOptions& options,
                                  int64_t last_step) {
  const Config& config = task.config;
  StartingPoint start;
  std::array<int64_t, 7> numbers{};
  auto& [steps_done, data_position, micro_batch_size, loss_chunk, shard_ranks, shard_weights, is_unfused] = numbers;
  cluster.on_root([&] {
    if (config.output_dir) {
      refuse_a_models_place("output_dir", *config.output_dir);
      refuse_borrowed_checkpoints(*config.output_dir);
      start.lock = RunLock::take(*config.output_dir, cluster.host());
    }
    open_checkpoint(config, options, start);
    if (!start.checkpoint) return;
    weigh_changes(start, task, options.policy, last_step);

    // Free memory varies from launch to launch, and another micro-batch would change batch norm and the rounding.
    const Manifest& manifest = start.checkpoint->manifest();
    const Config saved = Config::from_text(manifest.config);
    const bool same_choice = !saved.train.micro_batch_size && !config.train.micro_batch_size &&
                             manifest.ranks == cluster.size() && saved.train.batch_size == config.train.batch_size;
    const bool same_chunk = !saved.train.loss_chunk && !config.train.loss_chunk && manifest.ranks == cluster.size();
    const auto keys_of_sharding = [](const TrainConfig& train) {
      return std::tuple(train.shard_optimizer, train.shard_weights, train.shard_ranks);
    };
    const bool same_sharding =
        keys_of_sharding(saved.train) == keys_of_sharding(config.train) && manifest.ranks == cluster.size();
    const bool was_on_a_card = !manifest.engines.empty();
    numbers = {manifest.step,
               manifest.data_position,
               same_choice ? manifest.micro_batch_size : 0,
               same_chunk ? manifest.loss_chunk : 0,
               same_sharding ? manifest.shard_ranks : 0,
               manifest.shard_weights ? 1 : 0,
               was_on_a_card && !manifest.fusions ? 1 : 0};
  });
  cluster.broadcast(std::as_writable_bytes(std::span(numbers)));

  start.steps_done = steps_done;
  start.data_position = data_position;
  if (micro_batch_size > 0) start.choices.micro_batch_size = micro_batch_size;
  if (loss_chunk > 0) start.choices.loss_chunk = loss_chunk;
  if (is_unfused == 1) start.choices.fusions = false;
  if (shard_ranks > 0) {
    using enum Sharding::Level;
    start.choices.sharding = {shard_ranks == 1     ? kNone
                              : shard_weights == 1 ? kWeights
                                                   : kOptimizer,
                              static_cast<int>(shard_ranks)};
  }
  start.branches = cluster.broadcast_flag(start.branches);
  start.is_done = cluster.broadcast_flag(start.is_done);
  return start;
}

}  // namespace lockstep
