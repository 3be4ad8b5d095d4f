#pragma once

namespace lockstep {

/// From now on SIGUSR1, SIGTERM, SIGHUP and the first Ctrl-C only ask this process to stop.
void catch_stop_signals();

bool stop_was_signalled();

}  // namespace lockstep
