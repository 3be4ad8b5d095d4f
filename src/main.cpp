#include <cstdio>
#include <cstdlib>

#include "lockstep/cli/run.h"

int main(int argc, char** argv) {
  const lockstep::ExitStatus status = lockstep::cli::run(argc, argv);
  if (status == lockstep::ExitStatus::kDone) return 0;
  // After an error NCCL's threads may still run, and CUDA's exit handlers would take the device from under them. A
  // crash there would replace our status.
  std::fflush(nullptr);
  std::_Exit(static_cast<int>(status));
}
