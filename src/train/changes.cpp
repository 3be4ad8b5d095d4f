#include "train/changes.h"

#include <fmt/format.h>

#include <algorithm>

namespace lockstep {
namespace {

/// The effect of a changed path to starting weights, which a resume does not read. If the old path is gone and the new
/// one has the same file name, the file has probably moved. That is too uncertain to reuse a finished run's result.
Effect effect_of_new_path(const std::optional<Path>& before, const std::optional<Path>& now) {
  if (!before || !now) return Effect::kExperiment;
  if (std::error_code unknown; std::filesystem::equivalent(*before, *now, unknown)) return Effect::kNone;
  return !is_present(*before) && before->filename() == now->filename() ? Effect::kCourse : Effect::kExperiment;
}

}  // namespace

std::vector<int64_t> sample_counts(const Data& data) { return {data.train->size(), data.eval_samples()}; }

std::vector<Change> changes_since(const Manifest& manifest, const Task& task) {
  const Config saved = Config::from_text(manifest.config);
  const std::uint32_t checksum = task.data.digest.crc32;
  // The checksum covers both splits together, so only the sample counts reveal a file that moved between them.
  const bool same_data =
      manifest.data_checksum == checksum && (manifest.samples.empty() || manifest.samples == sample_counts(task.data));

  std::vector<Change> changes;
  const auto add = [&](const std::string& key, const std::string& before, const std::string& after, Effect effect) {
    changes.push_back({key, fmt::format("{} was {} and is now {}", key, before, after), effect});
  };
  for (const ConfigChange& change : config_changes(saved, task.config)) {
    const std::string& key = change.key;
    Effect effect = change.declaration.effect.value();
    // Changing the run's length moves the boundaries of its phases.
    if (!task.phases.empty() && (key == "train.steps" || key == "train.epochs")) effect = Effect::kExperiment;
    if (same_data && change.declaration.locates_data) effect = Effect::kNone;
    if (key == "model.pretrained") {
      // The base of adapters may move to any name, since its checksums are compared when it is read.
      const bool has_moved = saved.model->policy.has_base && task.config.pretrained && !is_present(*saved.pretrained);
      effect = has_moved ? Effect::kNone : effect_of_new_path(saved.pretrained, task.config.pretrained);
    }
    if (key == "model.embedding_file")
      effect = effect_of_new_path(embedding_file_of(saved), embedding_file_of(task.config));
    // See SavedModel::implied_settings().
    if (key.ends_with(".white_level") && change.before == "null" && change.after == "65535") continue;
    if (key != "output_dir") add(key, change.before, change.after, effect);
  }
  if (manifest.split != task.data.split) {
    changes.push_back({"data.eval_fraction",
                       "data.train is split differently by data.eval_fraction, which " +
                           describe_split_change(manifest.split, task.data.split),
                       Effect::kData});
  }
  if (const std::uint32_t before = manifest.data_checksum.value_or(checksum); before != checksum) {
    add("the checksum of the files under `data`", fmt::format("{:08x}", before), fmt::format("{:08x}", checksum),
        Effect::kData);
  }
  return changes;
}

}  // namespace lockstep
