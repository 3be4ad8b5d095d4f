#include "lockstep/saved/run_files.h"

#include "lockstep/config/config.h"
#include "lockstep/core/activity.h"
#include "lockstep/core/error.h"
#include "lockstep/report/record.h"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

std::string text_if_present(const Path& path) {
  if (std::error_code ignored; !fs::is_regular_file(path, ignored)) return "";
  const File file = File::open(path);
  return file.read_text(0, file.size());
}

/// Whether the newest checkpoint has checkpoint.best on. If not, an older best checkpoint is out of date.
bool keeps_best(const Path& newest) {
  try {
    return Config::from_text(read_checkpoint_manifest(newest).config).checkpoint.best.has_value();
  } catch (const Error&) {
    return true;  // The checkpoint is damaged, or has just been pruned.
  }
}

Path find_model(const Path& model) {
  if (is_checkpoint(model)) return model;
  if (model.filename() == kBestCheckpoint) {
    if (const auto best = find_best_checkpoint(model.parent_path())) return *best;
  }
  // List twice if needed: a listing during a save and its pruning can miss both the new checkpoint and the old one.
  std::optional<Path> newest = newest_checkpoint(model);
  if (!newest) newest = newest_checkpoint(model);
  const std::optional<Path> best = find_best_checkpoint(model / kCheckpoints);
  if (best && (!newest || keeps_best(*newest))) return *best;
  if (newest) return *newest;
  for (const Path& path : {model, model / kConfig}) refuse_broken_link(path);
  if (is_present(model / "snapshots")) {
    refuse("{} is the top folder of a model in Hugging Face's cache; name one of the folders in its snapshots",
           model.string());
  }
  refuse("{} is neither a checkpoint nor a run folder that has one; check the path", model.string());
}

}  // namespace

bool is_run_folder(const Path& folder) {
  return (is_present(folder / kMetrics) && is_present(folder / kMemory)) || newest_checkpoint(folder);
}

bool holds_model(const Path& folder) {
  const bool has_weights = is_present(folder / kModelFile);
  if (is_checkpoint(folder) && has_weights) return true;
  const std::string config = text_if_present(folder / kConfig);
  return !config.empty() && (has_weights || !field_of(config, "model_type").empty());
}

void refuse_a_models_place(const std::string& setting, const Path& folder) {
  const Path real = fs::weakly_canonical(fs::absolute(folder));
  for (Path place = real; place.has_relative_path(); place = place.parent_path()) {
    // Anything written inside a checkpoint would be pruned with it.
    if ((place == real || is_checkpoint(place)) && holds_model(place)) {
      refuse("{} would write into {}, which holds a model; choose another folder", setting, place.string());
    }
    if (place.filename() == kCheckpoints && is_run_folder(place.parent_path())) {
      refuse("{} would write among the checkpoints of the run in {}; choose another folder", setting,
             place.parent_path().string());
    }
  }
}

std::vector<Path> checkpoints_of(const Path& run_folder) { return list_checkpoints(run_folder / kCheckpoints); }

std::optional<Path> newest_checkpoint(const Path& run_folder) {
  const std::vector<Path> checkpoints = checkpoints_of(run_folder);
  return checkpoints.empty() ? std::nullopt : std::optional(checkpoints.back());
}

void read_model(const Path& model, const std::function<void(const Path& checkpoint)>& read) {
  // A new best checkpoint may take its name right after the attempt to open the old one has failed.
  constexpr int kMostFailedOpenings = 3;
  for (int failed_openings = 0;; activity::pulse()) {
    const Path folder = find_model(model);
    std::optional<File> anchor;
    try {
      anchor.emplace(File::open(folder));
      return read(folder);
    } catch (const Error&) {
      // A dangling symlink counts as present, or this loop would retry it forever.
      std::error_code gone;
      const bool is_there = anchor ? anchor->is_at(folder) : fs::exists(fs::symlink_status(folder, gone));
      if (is_there && (anchor || ++failed_openings == kMostFailedOpenings)) throw;
    }
  }
}

std::string read_summary(const Path& run_folder) {
  const std::string text = text_if_present(run_folder / kSummary);
  return text.substr(0, text.find('\n'));
}

RunOnRecord read_run(const Path& run_folder) {
  if (std::error_code ignored; !fs::is_regular_file(run_folder / kMetrics, ignored)) {
    refuse("{} is not a run folder, as it has no {}; check the path", run_folder.string(), kMetrics);
  }
  return {run_folder.string(),
          run_folder / kMetrics,
          text_if_present(run_folder / kConfig),
          text_if_present(run_folder / kSummary),
          text_if_present(run_folder / kMemory),
          text_if_present(run_folder / kClasses)};
}

Origin read_origin(const Path& run_folder) {
  const std::string text = text_if_present(run_folder / kOrigin);
  const auto path_at = [&](const char* key) -> std::optional<Path> {
    const std::string path = field_of(text, key);
    if (path.empty()) return {};
    return (fs::canonical(run_folder) / path).lexically_normal();
  };
  return {path_at("config"), path_at("checkpoint"), field_of(text, "checksum")};
}

std::string format_origin(const Origin& origin, const Path& run_folder) {
  Record record;
  if (origin.config) record.add("config", fs::proximate(*origin.config, run_folder).string());
  if (origin.checkpoint) record.add("checkpoint", fs::proximate(*origin.checkpoint, run_folder).string());
  if (!origin.checksum.empty()) record.add("checksum", origin.checksum);
  return record.json() + "\n";
}

}  // namespace lockstep
