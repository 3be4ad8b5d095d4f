#include "lockstep/train/resume.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "lockstep/core/log.h"
#include "lockstep/train/run_folder.h"

namespace lockstep {
namespace {

constexpr const char* kDataOnDisk = "the checksum of the files under `data`";

/// Whether a change to the key makes it another experiment. Length, schedule, intervals and hardware may change.
bool defines_the_run(const std::string& key, const Task& task) {
  if (!task.phases.empty() && (key == "train.steps" || key == "train.epochs")) return true;  // They move the phases.
  static constexpr std::array kPrefixes{"model.",           "data.",      "optimizer.",           "continual",
                                        "train.batch_size", "train.seed", "train.label_smoothing"};
  if (key == "data.workers" || key == "data.index_cache" || key == "data.max_damaged") return false;
  return key == kDataOnDisk ||
         std::ranges::any_of(kPrefixes, [&](const char* prefix) { return key.starts_with(prefix); });
}

/// Returns whether a change that defines the run was accepted.
bool check_changes(const Checkpoint& checkpoint, const Config& saved, const Task& task, ResumePolicy policy) {
  std::vector<ConfigChange> changes = config_changes(saved, task.config);
  const std::uint32_t checksum = task.data.digest.crc32;
  if (const std::uint32_t before = checkpoint.manifest().data_checksum.value_or(checksum); before != checksum) {
    changes.push_back({kDataOnDisk, fmt::format("{:08x}", before), fmt::format("{:08x}", checksum)});
  }
  std::vector<std::string> refused;
  std::vector<std::string> accepted;
  bool redefined = false;
  for (const auto& [key, before, after] : changes) {
    if (key == "output_dir") continue;
    redefined |= defines_the_run(key, task);
    (defines_the_run(key, task) && policy == ResumePolicy::kIfUnchanged ? refused : accepted)
        .push_back(fmt::format("{} was {} and is now {}", key, before, after));
  }
  if (!refused.empty()) {
    refuse("the job differs from that of {}: {}. Pass --resume to go on with the change, or --fresh to start anew",
           checkpoint.folder().string(), fmt::join(refused, "; "));
  }
  for (const std::string& change : accepted) log::info_line(change);
  return redefined;
}

/// Opens the newest that is sound, if there is any checkpoint at all.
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

}  // namespace

std::optional<int> threads_on_record(const Path& run_folder) {
  return read_newest_sound(run_folder, [](const Path& checkpoint) {
    const int threads = read_checkpoint_manifest(checkpoint).threads;
    return threads > 0 ? std::optional(threads) : std::nullopt;
  });
}

StartingPoint find_starting_point(const Cluster& cluster, const Task& task, ResumePolicy policy) {
  const Config& config = task.config;
  StartingPoint start;
  std::array<int64_t, 4> numbers{};
  auto& [steps_done, data_position, micro_batch_size, loss_chunk] = numbers;
  cluster.on_root([&] {
    if (!config.output_dir) return;
    start.lock = RunLock::take(*config.output_dir, cluster.host());
    if (policy != ResumePolicy::kNever) open_newest_sound(*config.output_dir, start);
    if (!start.checkpoint) return;
    const Manifest& manifest = start.checkpoint->manifest();
    const Config saved =
        at_place(start.checkpoint->folder().string(), [&] { return Config::from_resolved(manifest.config); });
    start.redefined = check_changes(*start.checkpoint, saved, task, policy);

    // Free memory varies from launch to launch, and another micro-batch would change batch norm and the rounding.
    const bool same_choice = !saved.train.micro_batch_size && !config.train.micro_batch_size &&
                             manifest.ranks == cluster.size() && saved.train.batch_size == config.train.batch_size;
    const bool same_chunk = !saved.train.loss_chunk && !config.train.loss_chunk && manifest.ranks == cluster.size();
    numbers = {manifest.step, manifest.data_position, same_choice ? manifest.micro_batch_size : 0,
               same_chunk ? manifest.loss_chunk : 0};
  });
  cluster.broadcast(std::as_writable_bytes(std::span(numbers)));

  start.steps_done = steps_done;
  start.data_position = data_position;
  if (micro_batch_size > 0) start.choices.micro_batch_size = micro_batch_size;
  if (loss_chunk > 0) start.choices.loss_chunk = loss_chunk;
  return start;
}

}  // namespace lockstep
