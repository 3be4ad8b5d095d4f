#pragma once

#include <cuda_runtime_api.h>

#include <string>

#include "gpusim/scheduler.h"

namespace gpusim {

/// enqueue(), for work that may have to wait for another process.
void enqueue_attempt(cudaStream_t stream, const std::string& what, Attempt attempt);

/// Adds a line to the current card's file in the folder GPUSIM_TRACE, if that is set.
void trace(const std::string& what);

/// For the calls that are illegal during a capture. One that is made all the same spoils the capture.
cudaError_t check_not_capturing(const std::string& call);

}  // namespace gpusim
