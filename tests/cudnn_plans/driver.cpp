// A libcuda.so.1 that accepts the kernels which cuDNN compiles while it plans, and has no device for anything else.

namespace {

constexpr int kSuccess = 0;
constexpr int kNoDevice = 100;

/// cuDNN only checks that a handle is not null.
int hand_out(void** handle) {
  static char object;
  *handle = &object;
  return kSuccess;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the driver's names.
extern "C" {

int cuLibraryLoadData(void** library) { return hand_out(library); }
int cuLibraryGetKernel(void** kernel) { return hand_out(kernel); }
int cuKernelGetFunction(void** function) { return hand_out(function); }
int cuLibraryUnload() { return kSuccess; }
int cuKernelSetAttribute() { return kSuccess; }
int cuFuncSetAttribute() { return kSuccess; }

// cuDNN looks all of these up, and compiles nothing if one is missing.
int cuCtxGetCurrent() { return kNoDevice; }
int cuCtxGetDevice() { return kNoDevice; }
int cuCtxGetLimit() { return kNoDevice; }
int cuCtxPopCurrent() { return kNoDevice; }
int cuCtxPushCurrent() { return kNoDevice; }
int cuDeviceGet() { return kNoDevice; }
int cuDeviceGetAttribute() { return kNoDevice; }
int cuDeviceGetCount() { return kNoDevice; }
int cuDevicePrimaryCtxRelease() { return kNoDevice; }
int cuDevicePrimaryCtxReset() { return kNoDevice; }
int cuDevicePrimaryCtxRetain() { return kNoDevice; }
int cuDriverGetVersion() { return kNoDevice; }
int cuFuncGetAttribute() { return kNoDevice; }
int cuGetErrorName() { return kNoDevice; }
int cuGetErrorString() { return kNoDevice; }
int cuInit() { return kNoDevice; }
int cuKernelGetAttribute() { return kNoDevice; }
int cuLaunchCooperativeKernel() { return kNoDevice; }
int cuLaunchKernel() { return kNoDevice; }
int cuLaunchKernelEx() { return kNoDevice; }
int cuLibraryLoadFromFile() { return kNoDevice; }
int cuLinkAddData() { return kNoDevice; }
int cuLinkAddData_v2() { return kNoDevice; }
int cuLinkAddFile_v2() { return kNoDevice; }
int cuLinkComplete() { return kNoDevice; }
int cuLinkCreate() { return kNoDevice; }
int cuLinkCreate_v2() { return kNoDevice; }
int cuLinkDestroy() { return kNoDevice; }
int cuMemcpyDtoH_v2() { return kNoDevice; }
int cuModuleGetFunction() { return kNoDevice; }
int cuModuleGetGlobal_v2() { return kNoDevice; }
int cuModuleLoadData() { return kNoDevice; }
int cuModuleLoadDataEx() { return kNoDevice; }
int cuModuleLoadFatBinary() { return kNoDevice; }
int cuModuleUnload() { return kNoDevice; }
int cuOccupancyMaxActiveBlocksPerMultiprocessor() { return kNoDevice; }
int cuOccupancyMaxPotentialClusterSize() { return kNoDevice; }
int cuStreamGetCtx() { return kNoDevice; }
int cuStreamSynchronize() { return kNoDevice; }
int cuTensorMapEncodeTiled() { return kNoDevice; }

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
