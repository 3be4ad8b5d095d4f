#pragma once

namespace lockstep {

/// Blocks SIGUSR1, SIGTERM, SIGHUP and SIGINT in this thread, and in the threads and programs that it starts. The
/// signals stay pending until catch_stop_signals() is called.
void block_stop_signals();

/// Makes the stop signals only set stop_was_signalled(), except that a second Ctrl-C kills the process. Call it before
/// any other thread is started.
void catch_stop_signals();

bool stop_was_signalled();

/// Unblocks the stop signals and resets SIGPIPE in a child before exec, since the new program would inherit both.
void restore_signals();

}  // namespace lockstep
