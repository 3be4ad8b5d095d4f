#include "lockstep/train/resume.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "lockstep/core/log.h"
#include "lockstep/train/run_folder.h"

namespace lockstep {
namespace {

/// Whether a change to the key makes it another experiment. Length, schedule, intervals and hardware may change.
bool defines_the_run(const std::string& key) {
  static constexpr std::array kPrefixes{"model.",           "data.",      "optimizer.",
                                        "train.batch_size", "train.seed", "train.label_smoothing"};
  return std::ranges::any_of(kPrefixes, [&](const char* prefix) { return key.starts_with(prefix); });
}

/// Returns whether a change that defines the run was accepted.
bool check_changes(const Checkpoint& checkpoint, const Config& saved, const Config& config, ResumePolicy policy) {
  std::vector<std::string> refused;
  std::vector<std::string> accepted;
  bool redefined = false;
  for (const auto& [key, before, after] : config_changes(saved, config)) {
    if (key == "output_dir") continue;
    redefined |= defines_the_run(key);
    (defines_the_run(key) && policy == ResumePolicy::kIfUnchanged ? refused : accepted)
        .push_back(fmt::format("{} was {} and is now {}", key, before, after));
  }
  if (!refused.empty()) {
    refuse("the config differs from that of {}: {}. Pass --resume to go on with the change, or --fresh to start anew",
           checkpoint.folder().string(), fmt::join(refused, "; "));
  }
  for (const std::string& change : accepted) log::info_line(change);
  return redefined;
}

std::unique_ptr<Checkpoint> open_for_resume(const Path& folder) {
  try {
    return std::make_unique<Checkpoint>(folder);
  } catch (const Error& error) {
    refuse("{}. To go on from the checkpoint before it, move {} away", error.what(), folder.string());
  }
}

}  // namespace

StartingPoint find_starting_point(const Cluster& cluster, const Config& config, ResumePolicy policy) {
  StartingPoint start;
  std::array<int64_t, 3> numbers{};
  auto& [steps_done, data_position, micro_batch_size] = numbers;
  cluster.on_root([&] {
    const auto folder =
        config.output_dir && policy != ResumePolicy::kNever ? newest_checkpoint(*config.output_dir) : std::nullopt;
    if (!folder) return;
    start.checkpoint = open_for_resume(*folder);
    const Manifest& manifest = start.checkpoint->manifest();
    const Config saved = at_place(folder->string(), [&] { return Config::from_resolved(manifest.config); });
    start.redefined = check_changes(*start.checkpoint, saved, config, policy);

    // Free memory varies from launch to launch, and another micro-batch would change batch norm and the rounding.
    const bool same_choice = !saved.train.micro_batch_size && !config.train.micro_batch_size &&
                             manifest.ranks == cluster.size() && saved.train.batch_size == config.train.batch_size;
    numbers = {manifest.step, manifest.data_position, same_choice ? manifest.micro_batch_size : 0};
  });
  cluster.broadcast(std::as_writable_bytes(std::span(numbers)));

  start.steps_done = steps_done;
  start.data_position = data_position;
  if (micro_batch_size > 0) start.micro_batch_size = micro_batch_size;
  return start;
}

}  // namespace lockstep
