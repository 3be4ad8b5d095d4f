#include "backend/cuda/module/handles.h"

#include "lockstep/core/error.h"
#include "lockstep/core/units.h"

namespace lockstep::cuda {

void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  fail("CUDA failed while {}: {} ({}); `lockstep doctor` tests the card, and --set cuda.graphs=false names the layer",
       action, cudaGetErrorString(status), cudaGetErrorName(status));
}

Stream make_stream(bool urgent) {
  int ordinary = 0;
  int highest = 0;
  check(cudaDeviceGetStreamPriorityRange(&ordinary, &highest), "making a stream");
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, urgent ? highest : ordinary), "making a stream");
  return Stream(stream);
}

DeviceBytes allocate_on_device(int64_t bytes) {
  void* memory = nullptr;
  const cudaError_t status = cudaMalloc(&memory, bytes);
  if (status == cudaErrorMemoryAllocation) {
    refuse("cannot allocate {} of the card's memory; end what else uses the card, or lower train.micro_batch_size",
           format_bytes(bytes));
  }
  check(status, "allocating memory");
  return DeviceBytes(static_cast<std::byte*>(memory));
}

PinnedBytes allocate_pinned(int64_t bytes) {
  void* memory = nullptr;
  check(cudaMallocHost(&memory, bytes), "allocating pinned memory on the host");
  return PinnedBytes(static_cast<std::byte*>(memory));
}

Event mark(cudaStream_t stream, bool timed) {
  cudaEvent_t raw = nullptr;
  check(cudaEventCreateWithFlags(&raw, timed ? cudaEventDefault : cudaEventDisableTiming), "making an event");
  Event event(raw);
  check(cudaEventRecord(raw, stream), "recording an event");
  return event;
}

void order_after(cudaStream_t stream, const Event& event) {
  check(cudaStreamWaitEvent(stream, event.get(), cudaEventWaitDefault), "ordering two streams");
}

double seconds_between(const Event& start, const Event& end) {
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, start.get(), end.get()), "timing a kernel");
  return milliseconds / 1e3;
}

}  // namespace lockstep::cuda
