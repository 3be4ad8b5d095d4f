#pragma once

#include "lockstep/core/error.h"

namespace lockstep::cli {

/// Runs a command line on this rank, and prints the error if there is one.
ExitStatus run(int argc, const char* const* argv);

}  // namespace lockstep::cli
