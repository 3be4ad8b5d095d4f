#pragma once

namespace lockstep::cli {

/// Sets up the standard streams, signals and OpenMP. Call it first, while the process has one thread. It may re-execute
/// the program with `argv`.
void set_up_process(const char* const* argv);

}  // namespace lockstep::cli
