#pragma once

#include <cuda_runtime_api.h>

#include <string>

namespace gpusim {

/// For a call that CUDA answers with an error: says why, and keeps the error for cudaGetLastError.
cudaError_t refuse(cudaError_t error, const std::string& reason);

/// What every call answers once work has faulted the device.
inline cudaError_t sticky_error = cudaSuccess;

/// For what is undefined on a card, and so has no error to return: says why, and ends the process.
[[noreturn]] void fault(const std::string& reason);

}  // namespace gpusim
