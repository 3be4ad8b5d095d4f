#include "cli/setup.h"

#include "lockstep/train/saved_model.h"

namespace lockstep::cli {
namespace {

/// The run folder that a CONFIG argument is, or is the config of.
std::optional<Path> run_named_by(const Path& config) {
  if (config.empty()) return {};
  const Path path = std::filesystem::absolute(config);
  const Path folder = path.filename() == kConfig ? path.parent_path() : path;
  return is_present(folder / kConfig) && is_run_folder(folder) ? std::optional(folder) : std::nullopt;
}

}  // namespace

std::vector<Setting> settings_of(const Arguments& arguments) {
  std::vector<Setting> settings;
  settings.reserve(arguments.settings.size());
  for (const std::string& assignment : arguments.settings) settings.push_back(parse_setting(assignment));
  if (arguments.precision) settings.push_back(text_setting("train.precision", *arguments.precision));
  if (arguments.output) settings.push_back(text_setting("output_dir", *arguments.output));
  return settings;
}

Config share_config(const Cluster& cluster, const std::function<Config()>& read) {
  std::string resolved;
  cluster.on_root([&] { resolved = read().resolved; });
  Config config = Config::from_resolved(cluster.broadcast(resolved));
  cluster.watch(config.train.timeout_seconds);
  return config;
}

ResumeOptions resume_options(const Arguments& arguments) {
  ResumeOptions options;
  if (arguments.resume) options.policy = ResumePolicy::kEvenIfChanged;
  if (arguments.fresh) options.policy = ResumePolicy::kNever;
  if (arguments.from) options.origin.checkpoint = *arguments.from;
  // A pipe's name tells nothing later.
  std::error_code unknown;
  if (!run_named_by(arguments.config) && std::filesystem::is_regular_file(arguments.config, unknown)) {
    options.origin.config = arguments.config;
  }
  return options;
}

Config read_config(const Arguments& arguments, const std::function<std::string(const Path&)>& describe) {
  std::vector<Setting> settings = settings_of(arguments);
  const std::optional<Path> run = run_named_by(arguments.config);
  if (run) settings.insert(settings.begin(), text_setting("output_dir", *run));
  const auto describe_or_recall = [&](const Path& pretrained, const std::optional<Path>& output_dir) {
    if (const auto checkpoint = checkpoint_to_start_from(output_dir, resume_options(arguments))) {
      std::string saved = read_checkpoint_manifest(*checkpoint).config;
      if (Config::from_resolved(saved).pretrained) return saved;
    }
    return describe(pretrained);
  };
  return Config::load(run ? *run / kConfig : Path(arguments.config), settings, describe_or_recall);
}

Config load_config(const Arguments& arguments, const Cluster& cluster) {
  return share_config(cluster, [&] { return read_config(arguments); });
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
