#include "cli/setup.h"

#include "lockstep/keys/document.h"
#include "lockstep/saved/saved_model.h"

namespace lockstep::cli {

std::optional<Path> run_named_by(const Path& config) {
  if (config.empty()) return {};
  const Path path = std::filesystem::absolute(config);
  const Path folder = path.filename() == kConfig ? path.parent_path() : path;
  return is_present(folder / kConfig) && is_run_folder(folder) ? std::optional(folder) : std::nullopt;
}

Config share_config(const Cluster& cluster, const std::function<Config()>& read) {
  std::string resolved;
  cluster.on_root([&] { resolved = read().text(); });
  Config config = Config::from_text(cluster.broadcast(resolved));
  cluster.watch(config.train.timeout_seconds);
  return config;
}

Config read_config(const Path& config, std::vector<Setting> settings, const ResumeOptions& resume,
                   const std::function<Config(const Path&)>& describe) {
  const std::optional<Path> run = run_named_by(config);
  if (run) {
    const std::string text = read_config_file(*run / kConfig);
    std::vector<Setting> implied =
        at_place((*run / kConfig).string(), [&] { return settings_implied_by_age(parse_document(text)); });
    implied.push_back({"output_dir", run->string()});
    settings.insert(settings.begin(), implied.begin(), implied.end());
  }
  const auto describe_or_recall = [&](const Path& pretrained, const std::optional<Path>& output_dir) {
    if (const auto checkpoint = checkpoint_to_start_from(output_dir, resume)) {
      Config saved = Config::from_text(read_checkpoint_manifest(*checkpoint).config);
      if (saved.pretrained) return saved;
    }
    return describe(pretrained);
  };
  return Config::load(run ? *run / kConfig : config, settings, describe_or_recall);
}

const SourceType* source_type_of(const Path& path, std::optional<ModelKind> kind, const SourceType* preferred) {
  refuse_broken_link(path);
  if (!is_present(path)) refuse("there is no file or folder {}; check the path", path.string());
  const SourceType* possible = nullptr;
  for (const SourceType& type : all_source_types()) {
    if (type.match == nullptr || (kind && !type.suits(*kind))) continue;
    const SourceType::Match match = type.match(path);
    if (match == SourceType::Match::kCertain) return &type;
    if (match == SourceType::Match::kPossible && kind && (possible == nullptr || possible != preferred))
      possible = &type;
  }
  return possible;
}

void require_replaceable(const Path& output, const char* extension) {
  if (const Path folder = std::filesystem::absolute(output).parent_path(); is_present(output) && holds_model(folder)) {
    refuse("--output {} is a file in a model's folder, and none of those is overwritten; name another",
           output.string());
  }
  if (is_present(output) && output.extension() != extension) {
    refuse("--output {} exists, and only a {} file is overwritten; name another", output.string(), extension);
  }
}

void print_on_root(const Cluster& cluster, const std::string& result) {
  cluster.on_root([&] { print_result(result); });
}

}  // namespace lockstep::cli
