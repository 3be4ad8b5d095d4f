#include "lockstep/cli/run.h"

#include <csignal>

#include "cli/devices.h"
#include "cli/setup.h"
#include "lockstep/cluster/launcher.h"
#include "lockstep/core/log.h"

namespace lockstep::cli {
namespace {

void dispatch(int argc, const char* const* argv, const Cluster& cluster) {
  Arguments arguments;
  cluster.together([&] { arguments = parse_arguments(argc, argv); });
  if (arguments.command == nullptr) {
    print_on_root(cluster, arguments.help.substr(0, arguments.help.find_last_not_of('\n') + 1));
    return;
  }

  const bool runs_on_ranks = arguments.command != run_plan;
  if (runs_on_ranks && !Cluster::launched()) {
    const int ranks = arguments.ranks ? *arguments.ranks : default_ranks(arguments);
    if (ranks > 1 || !arguments.hosts.empty() || !arguments.hostfile.empty()) {
      launch_ranks({ranks, arguments.hosts, arguments.hostfile}, {argv + 1, argv + argc});
    }
  }
  cluster.together([&] {
    if (runs_on_ranks && arguments.ranks && arguments.ranks != cluster.size()) {
      refuse("--ranks is {}, but the launcher started {}; leave --ranks out", *arguments.ranks, cluster.size());
    }
  });
  arguments.command(arguments, cluster);
}

}  // namespace

ExitStatus run(int argc, const char* const* argv) {
  std::signal(SIGXFSZ, SIG_IGN);  // A file past `ulimit -f` is then a write error with a message.
  const Cluster cluster;
  if (!cluster.is_root()) log::mute();
  try {
    dispatch(argc, argv, cluster);
    return ExitStatus::kDone;
  } catch (const SharedError& error) {
    // The cluster's destructor holds the other ranks until this is printed.
    if (cluster.is_root()) log::error_line(error.what());
    return error.status();
  } catch (const std::exception& error) {
    cluster.abort(error);
  }
}

}  // namespace lockstep::cli
