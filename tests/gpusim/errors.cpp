#include "gpusim/errors.h"

#include <cstdio>
#include <cstdlib>
#include <utility>

#include "gpusim/device.h"

namespace gpusim {
namespace {

thread_local cudaError_t last_error = cudaSuccess;

}  // namespace

void report(const std::string& message) { std::fprintf(stderr, "simulated device: %s\n", message.c_str()); }

cudaError_t refuse(cudaError_t error, const std::string& reason) {
  if (!reason.empty()) report(reason);
  return last_error = error;
}

void fault(const std::string& reason) {
  report(reason);
  std::abort();
}

}  // namespace gpusim

cudaError_t cudaGetLastError() { return std::exchange(gpusim::last_error, cudaSuccess); }

const char* cudaGetErrorName(cudaError_t error) {
  switch (error) {
    case cudaSuccess:
      return "cudaSuccess";
    case cudaErrorMemoryAllocation:
      return "cudaErrorMemoryAllocation";
    case cudaErrorNoDevice:
      return "cudaErrorNoDevice";
    case cudaErrorIllegalAddress:
      return "cudaErrorIllegalAddress";
    default:
      return "cudaErrorUnknown";
  }
}

const char* cudaGetErrorString(cudaError_t error) {
  switch (error) {
    case cudaSuccess:
      return "no error";
    case cudaErrorMemoryAllocation:
      return "out of memory";
    case cudaErrorNoDevice:
      return "no CUDA-capable device is detected";
    case cudaErrorIllegalAddress:
      return "an illegal memory access was encountered";
    default:
      return "refused by the simulated device, which has printed why";
  }
}
