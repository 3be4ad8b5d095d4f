#pragma once

#include <cuda_runtime_api.h>

#include <atomic>
#include <cstddef>
#include <memory>

#include "backend/cuda/kernels.h"

namespace lockstep::cuda {

/// Set once the device has failed or hangs. Nothing is released from then on, since releasing waits for the device.
inline std::atomic<bool> device_abandoned = false;

template <auto kRelease>
struct Release {
  template <class T>
  void operator()(T* handle) const {
    if (!device_abandoned) kRelease(handle);
  }
};

/// Owns a vendor's handle of the pointer type `Raw`.
template <class Raw, auto kRelease>
using Handle = std::unique_ptr<std::remove_pointer_t<Raw>, Release<kRelease>>;

using Stream = Handle<cudaStream_t, cudaStreamDestroy>;
using Event = Handle<cudaEvent_t, cudaEventDestroy>;
using DeviceBytes = Handle<std::byte*, cudaFree>;
using PinnedBytes = Handle<std::byte*, cudaFreeHost>;

/// The blocks of an urgent stream take the next free multiprocessor.
Stream make_stream(bool urgent = false);
/// Refuses the job if the memory is not available.
DeviceBytes allocate_on_device(int64_t bytes);
PinnedBytes allocate_pinned(int64_t bytes);

/// An event that completes with all that is on the stream now.
Event mark(cudaStream_t stream, bool timed = false);
/// What is put on `stream` from now on runs after the event.
void order_after(cudaStream_t stream, const Event& event);
/// The time between two timed events that have completed.
double seconds_between(const Event& start, const Event& end);

}  // namespace lockstep::cuda
