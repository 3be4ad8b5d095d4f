// The C boundary of cuDNN.

#include <cudnn.h>

#include <cstdio>
#include <string>
#include <utility>

#include "gpusim/cudnn/plan.h"
#include "gpusim/device.h"

struct cudnnContext {  // NOLINT(readability-identifier-naming)
  cudaStream_t stream = nullptr;
};

namespace gpusim::cudnn {
namespace {

thread_local std::string last_error;

/// "Not supported" is an answer that a caller may fish for, so only the other refusals are printed.
template <class Call>
cudnnStatus_t guarded(const Call& call) {
  try {
    call();
    return CUDNN_STATUS_SUCCESS;
  } catch (const Refusal<cudnnStatus_t>& refusal) {
    last_error = refusal.what();
    if (CUDNN_STATUS_CATEGORY(refusal.status) != CUDNN_STATUS_NOT_SUPPORTED) report("cuDNN: " + last_error);
    return refusal.status;
  }
}

template <class Object>
Object& behind(void* opaque) {
  require(opaque != nullptr, CUDNN_STATUS_BAD_PARAM_NULL_POINTER, "a handle or a descriptor must not be null");
  return *static_cast<Object*>(opaque);
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the vendor's names are not in our style.
extern "C" {

std::size_t cudnnGetVersion() { return CUDNN_VERSION; }
std::size_t cudnnGetCudartVersion() { return CUDART_VERSION; }

const char* cudnnGetErrorString(cudnnStatus_t status) {
  if (status == CUDNN_STATUS_SUCCESS) return "CUDNN_STATUS_SUCCESS";
  const bool unsupported = CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED;
  return unsupported ? "CUDNN_STATUS_NOT_SUPPORTED" : "CUDNN_STATUS_BAD_PARAM";
}

void cudnnGetLastErrorString(char* message, std::size_t capacity) {
  std::snprintf(message, capacity, "%s", std::exchange(last_error, {}).c_str());
}

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  return guarded([&] { *handle = new cudnnContext; });
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  return guarded([&] { delete handle; });
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  return guarded([&] { behind<cudnnContext>(handle).stream = stream; });
}

cudnnStatus_t cudnnGetStream(cudnnHandle_t handle, cudaStream_t* stream) {
  return guarded([&] { *stream = behind<cudnnContext>(handle).stream; });
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t kind, cudnnBackendDescriptor_t* descriptor) {
  return guarded([&] { *descriptor = new Descriptor(kind); });
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
  return guarded([&] { delete static_cast<Descriptor*>(descriptor); });
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor, AttributeName name, AttributeType type,
                                       int64_t count, const void* elements) {
  return guarded([&] { behind<Descriptor>(descriptor).set(name, type, count, elements); });
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor, AttributeName name, AttributeType type,
                                       int64_t capacity, int64_t* count, void* elements) {
  return guarded([&] {
    const int64_t found = Descriptor::finalized(descriptor).get(name, type, capacity, elements);
    if (count != nullptr) *count = found;
  });
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
  return guarded([&] { finalize(behind<Descriptor>(descriptor)); });
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan,
                                  cudnnBackendDescriptor_t variant_pack) {
  return guarded([&] {
    enqueue_plan(behind<cudnnContext>(handle).stream, Descriptor::finalized(plan), Descriptor::finalized(variant_pack));
  });
}

// The frontend refers to these without calling them.

cudnnStatus_t cudnnCreateFilterDescriptor(cudnnFilterDescriptor_t*) { return CUDNN_STATUS_NOT_SUPPORTED; }
cudnnStatus_t cudnnDestroyFilterDescriptor(cudnnFilterDescriptor_t) { return CUDNN_STATUS_NOT_SUPPORTED; }

cudnnStatus_t cudnnSetFilterNdDescriptor(cudnnFilterDescriptor_t, cudnnDataType_t, cudnnTensorFormat_t, int,
                                         const int*) {
  return CUDNN_STATUS_NOT_SUPPORTED;
}

cudnnStatus_t cudnnReorderFilterAndBias(cudnnHandle_t, cudnnFilterDescriptor_t, cudnnReorderType_t, const void*, void*,
                                        int, const void*, void*) {
  return CUDNN_STATUS_NOT_SUPPORTED;
}

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

}  // namespace gpusim::cudnn
