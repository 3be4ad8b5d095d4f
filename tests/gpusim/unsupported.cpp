// cuDNN's frontend refers to these for features that the backend does not use. Their parameters differ between CUDA
// versions and are ignored, so they are defined apart from their headers.

#include <string>

namespace gpusim {
void report(const std::string& message);
}

namespace {

constexpr int kCudaErrorNotSupported = 801;
constexpr int kNvrtcErrorInternal = 11;

}  // namespace

#define UNSUPPORTED(name, status)              \
  extern "C" int name() {                      \
    gpusim::report(#name " is not simulated"); \
    return status;                             \
  }

// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's.
UNSUPPORTED(cudaDeviceSynchronize, kCudaErrorNotSupported)
UNSUPPORTED(cudaEventCreate, kCudaErrorNotSupported)
UNSUPPORTED(cudaEventSynchronize, kCudaErrorNotSupported)
UNSUPPORTED(cudaGetDriverEntryPoint, kCudaErrorNotSupported)
UNSUPPORTED(cudaGetDriverEntryPointByVersion, kCudaErrorNotSupported)
UNSUPPORTED(cudaKernelSetAttributeForDevice, kCudaErrorNotSupported)
UNSUPPORTED(cudaLaunchKernel, kCudaErrorNotSupported)
UNSUPPORTED(cudaLibraryGetKernel, kCudaErrorNotSupported)
UNSUPPORTED(cudaLibraryLoadData, kCudaErrorNotSupported)
UNSUPPORTED(cudaLibraryUnload, kCudaErrorNotSupported)
UNSUPPORTED(nvrtcCompileProgram, kNvrtcErrorInternal)
UNSUPPORTED(nvrtcCreateProgram, kNvrtcErrorInternal)
UNSUPPORTED(nvrtcDestroyProgram, kNvrtcErrorInternal)
UNSUPPORTED(nvrtcGetCUBIN, kNvrtcErrorInternal)
UNSUPPORTED(nvrtcGetCUBINSize, kNvrtcErrorInternal)
UNSUPPORTED(nvrtcGetPTX, kNvrtcErrorInternal)
UNSUPPORTED(nvrtcGetPTXSize, kNvrtcErrorInternal)
UNSUPPORTED(nvrtcGetProgramLog, kNvrtcErrorInternal)
UNSUPPORTED(nvrtcGetProgramLogSize, kNvrtcErrorInternal)
// NOLINTEND(readability-identifier-naming)
