#include "lockstep/cli/run.h"

#include <csignal>
#include <string_view>

#include "cli/agreement.h"
#include "cli/launch.h"
#include "cli/setup.h"
#include "lockstep/cluster/signals.h"
#include "lockstep/core/log.h"

namespace lockstep::cli {
namespace {

ExitStatus dispatch(int argc, const char* const* argv, const Cluster& cluster, const Stopwatch& since_launch) {
  Arguments arguments;
  cluster.together([&] {
    cluster.check_launcher();
    arguments = parse_arguments(argc, argv);
  });
  arguments.since_launch = since_launch;
  check_agreement(arguments, cluster);
  if (arguments.command == nullptr) {
    print_on_root(cluster, arguments.help.substr(0, arguments.help.find_last_not_of('\n') + 1));
    return ExitStatus::kDone;
  }

  if (arguments.runs_on_ranks && !Cluster::launched()) launch_if_needed(arguments, {argv + 1, argv + argc});
  cluster.together([&] {
    if (arguments.runs_on_ranks && arguments.ranks && arguments.ranks != cluster.size()) {
      refuse("--ranks is {}, but the launcher started {}; leave --ranks out", *arguments.ranks, cluster.size());
    }
  });
  return arguments.command(arguments, cluster);
}

}  // namespace

ExitStatus run(int argc, const char* const* argv) {
  const Stopwatch since_launch;
  std::signal(SIGXFSZ, SIG_IGN);  // A file past `ulimit -f` is then a write error with a message.
  // Before MPI starts, which may take long enough for a signal to come.
  if (argc > 1 && argv[1] == std::string_view("train")) catch_stop_signals();
  const Cluster cluster;
  if (!cluster.is_root()) log::mute();
  try {
    return dispatch(argc, argv, cluster, since_launch);
  } catch (const SharedError& error) {
    // The cluster's destructor holds the other ranks until this is printed.
    if (cluster.is_root()) log::error_line(error.what());
    return error.status();
  } catch (const std::exception& error) {
    cluster.abort(error);
  }
}

}  // namespace lockstep::cli
