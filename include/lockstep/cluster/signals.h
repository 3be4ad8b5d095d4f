#pragma once

namespace lockstep {

/// Keeps SIGUSR1, SIGTERM, SIGHUP and Ctrl-C from this thread, and from the threads and programs that it starts. They
/// wait for catch_stop_signals().
void block_stop_signals();

/// From now on those only ask this process to stop, but for a second Ctrl-C. Call it before any other thread is
/// started.
void catch_stop_signals();

bool stop_was_signalled();

/// For a child that is about to become another program, which would inherit what this one blocks and ignores.
void restore_signals();

}  // namespace lockstep
