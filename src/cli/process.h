#pragma once

namespace lockstep::cli {

/// The first thing that the program does, while it has one thread: it sets up its streams, its signals and OpenMP.
/// For that it may start itself again, with `argv`.
void set_up_process(const char* const* argv);

}  // namespace lockstep::cli
