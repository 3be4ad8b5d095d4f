#include "lockstep/cli/run.h"

#include "cli/agreement.h"
#include "cli/command.h"
#include "cli/process.h"
#include "cli/setup.h"
#include "lockstep/cluster/signals.h"
#include "lockstep/core/log.h"

namespace lockstep::cli {
namespace {

ExitStatus dispatch(int argc, const char* const* argv, const Cluster& cluster, const Stopwatch& since_launch) {
  CommandLine line;
  cluster.together([&] {
    cluster.check_launcher();
    line = parse_command_line(argc, argv);
  });
  check_agreement(std::move(line.terms), cluster);
  if (line.command) return line.command->run({cluster, since_launch, {argv + 1, argv + argc}});
  print_on_root(cluster, line.help.substr(0, line.help.find_last_not_of('\n') + 1));
  return ExitStatus::kDone;
}

ExitStatus run_on_cluster(int argc, const char* const* argv, const Stopwatch& since_launch) {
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

}  // namespace

ExitStatus run(int argc, const char* const* argv) {
  // How long to wait at exit for the log's reader. Only the end of the log is at stake, and whoever sent a signal wants
  // the process to end soon.
  constexpr double kSecondsForAPausedReader = 60;
  constexpr double kSecondsAfterASignal = 2;
  const Stopwatch since_launch;
  ExitStatus status = ExitStatus::kFailed;
  try {
    set_up_process(argv);
    status = run_on_cluster(argc, argv, since_launch);
  } catch (const std::exception& error) {
    log::error_line(as_error(error).what());
  }
  log::flush(stop_was_signalled() ? kSecondsAfterASignal : kSecondsForAPausedReader);
  return status;
}

}  // namespace lockstep::cli
