#include "cli/setup.h"

#include "lockstep/train/saved_model.h"

namespace lockstep::cli {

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

Config load_config(const Arguments& arguments, const Cluster& cluster) {
  return share_config(cluster,
                      [&] { return Config::load(arguments.config, settings_of(arguments), describe_pretrained); });
}

void require_replaceable(const Path& output, const char* extension) {
  if (is_present(output) && output.extension() != extension) {
    refuse("--output {} exists, and only a {} file is overwritten; name another", output.string(), extension);
  }
}

void print_on_root(const Cluster& cluster, const std::string& result) {
  cluster.on_root([&] { print_result(result); });
}

}  // namespace lockstep::cli
