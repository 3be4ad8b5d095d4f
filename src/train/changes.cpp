#include "train/changes.h"

#include <fmt/format.h>

#include <algorithm>

namespace lockstep {
namespace {

using Kind = Change::Kind;

bool is_among(const std::string& key, std::initializer_list<std::string_view> keys) {
  return std::ranges::any_of(
      keys, [&](std::string_view each) { return key == each || key.starts_with(std::string(each) + "."); });
}

Kind kind_of(const std::string& key, const Task& task) {
  if (is_among(key, {"train.time_limit_minutes", "train.timeout_seconds", "data.index_cache"})) return Kind::kNoMatter;
  if (is_among(key, {"data.workers", "data.max_damaged"})) return Kind::kCourse;
  if (is_among(key, {"data", "continual"})) return Kind::kData;
  if (is_among(key, {"model", "optimizer", "train.batch_size", "train.seed", "train.label_smoothing"})) {
    return Kind::kExperiment;
  }
  // They move the phases.
  return !task.phases.empty() && is_among(key, {"train.steps", "train.epochs"}) ? Kind::kExperiment : Kind::kCourse;
}

/// For a file of first weights, which a resume does not read. One that is gone, with another of its name elsewhere, has
/// most likely moved; but that is not sure enough to hand out a finished run's result for it.
Kind kind_of_new_path(const std::optional<Path>& before, const std::optional<Path>& now) {
  if (!before || !now) return Kind::kExperiment;
  if (std::error_code unknown; std::filesystem::equivalent(*before, *now, unknown)) return Kind::kNoMatter;
  return !is_present(*before) && before->filename() == now->filename() ? Kind::kCourse : Kind::kExperiment;
}

}  // namespace

std::vector<int64_t> sample_counts(const Data& data) { return {data.train->size(), data.eval ? data.eval->size() : 0}; }

std::vector<Change> changes_since(const Manifest& manifest, const Task& task) {
  const Config saved = Config::from_resolved(manifest.config);
  const std::uint32_t checksum = task.data.digest.crc32;
  // The checksum runs through both splits, so it does not see a file pass from one to the other.
  const bool same_data =
      manifest.data_checksum == checksum && (manifest.samples.empty() || manifest.samples == sample_counts(task.data));

  std::vector<Change> changes;
  const auto add = [&](const std::string& key, const std::string& before, const std::string& after, Kind kind) {
    changes.push_back({key, fmt::format("{} was {} and is now {}", key, before, after), kind});
  };
  for (const auto& [key, before, after] : config_changes(saved, task.config)) {
    Kind kind = kind_of(key, task);
    if (same_data && is_among(key, {"data.train", "data.eval", "data.path", "data.tokenizer"})) kind = Kind::kNoMatter;
    if (key == "model.pretrained") kind = kind_of_new_path(saved.pretrained, task.config.pretrained);
    if (key == "model.embedding_file")
      kind = kind_of_new_path(embedding_file_of(saved), embedding_file_of(task.config));
    // A run from before there were levels scaled by the full range.
    if (key.ends_with(".white_level") && before == "null" && after == "65535") continue;
    if (key != "output_dir") add(key, before, after, kind);
  }
  if (manifest.split != task.data.split) {
    const std::string& split = task.data.split;
    changes.push_back({"data.eval_fraction",
                       "data.train is split differently by data.eval_fraction, which " +
                           (split.empty() ? "no longer " + manifest.split : "now " + split),
                       Kind::kData});
  }
  if (const std::uint32_t before = manifest.data_checksum.value_or(checksum); before != checksum) {
    add("the checksum of the files under `data`", fmt::format("{:08x}", before), fmt::format("{:08x}", checksum),
        Kind::kData);
  }
  return changes;
}

}  // namespace lockstep
