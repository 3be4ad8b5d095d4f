#include "cli/setup.h"

#include "lockstep/backend/cpu/cpu_backend.h"
#include "lockstep/cluster/resources.h"

namespace lockstep::cli {
namespace {

std::unique_ptr<Backend> make_backends_together(const Arguments& arguments, const Cluster& cluster) {
  const std::string cores = usable_cores();
  const int fair_threads = share_of_cores(cores, cluster.gather_on_host(cores));
  std::unique_ptr<Backend> backend;
  cluster.together([&] { backend = make_backend(arguments, cluster, fair_threads); });
  return backend;
}

}  // namespace

std::vector<Setting> settings_of(const Arguments& arguments) {
  std::vector<Setting> settings;
  for (const std::string& assignment : arguments.settings) settings.push_back(parse_setting(assignment));
  if (arguments.precision) settings.push_back(text_setting("train.precision", *arguments.precision));
  if (arguments.output) settings.push_back(text_setting("output_dir", *arguments.output));
  return settings;
}

Config share_config(const Cluster& cluster, const std::function<Config()>& read) {
  std::string resolved;
  cluster.on_root([&] { resolved = read().resolved; });
  return Config::from_resolved(cluster.broadcast(resolved));
}

Config load_config(const Arguments& arguments, const Cluster& cluster) {
  return share_config(cluster, [&] { return Config::load(arguments.config, settings_of(arguments)); });
}

std::unique_ptr<Backend> make_backend(const Arguments& arguments, const Cluster& cluster, int fair_threads) {
  if (arguments.device == "cuda") refuse("--device cuda: this build of Lockstep has no CUDA backend; use --device cpu");
  return cpu::make_backend({.threads = arguments.threads.value_or(fair_threads)}, cluster);
}

LocalMachine::LocalMachine(const Arguments& arguments, const Cluster& cluster)
    : backend_(make_backends_together(arguments, cluster)),
      machine_{cluster, *backend_, cluster.min(free_memory_bytes() / cluster.ranks_on_this_host())} {}

void print_on_root(const Cluster& cluster, const std::string& result) {
  cluster.on_root([&] { print_result(result); });
}

}  // namespace lockstep::cli
