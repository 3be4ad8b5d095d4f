#pragma once

#include <cuda_runtime_api.h>
#include <gmock/gmock.h>

#include <vector>

namespace gpusim {

#define EXPECT_CUDA(call) EXPECT_EQ((call), cudaSuccess)

/// Two streams, an event, and a buffer of floats on the device and another in pinned memory.
class Simulator : public testing::Test {
 protected:
  static constexpr int kCount = 64;
  static constexpr std::size_t kBytes = kCount * sizeof(float);

  void SetUp() override {
    for (cudaStream_t* each : {&stream, &side}) EXPECT_CUDA(cudaStreamCreateWithPriority(each, 0, 0));
    EXPECT_CUDA(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    EXPECT_CUDA(cudaMalloc(reinterpret_cast<void**>(&device), kBytes));
    EXPECT_CUDA(cudaMallocHost(reinterpret_cast<void**>(&pinned), kBytes));
  }

  void TearDown() override {
    EXPECT_CUDA(cudaFreeHost(pinned));
    EXPECT_CUDA(cudaFree(device));
    EXPECT_CUDA(cudaEventDestroy(event));
    for (cudaStream_t each : {stream, side}) EXPECT_CUDA(cudaStreamDestroy(each));
  }

  void make_wait(cudaStream_t waiter, cudaStream_t awaited) const {
    EXPECT_CUDA(cudaEventRecord(event, awaited));
    EXPECT_CUDA(cudaStreamWaitEvent(waiter, event, 0));
  }

  /// The device's buffer, after the work on `stream`.
  std::vector<float> download() const {
    EXPECT_CUDA(cudaMemcpyAsync(pinned, device, kBytes, cudaMemcpyDeviceToHost, stream));
    EXPECT_CUDA(cudaEventRecord(event, stream));
    while (cudaEventQuery(event) == cudaErrorNotReady) {
    }
    return {pinned, pinned + kCount};
  }

  cudaStream_t stream = nullptr;
  cudaStream_t side = nullptr;
  cudaEvent_t event = nullptr;
  float* device = nullptr;
  float* pinned = nullptr;
};

}  // namespace gpusim
