#include <cuda_runtime.h>

#include <array>

#include "gpusim/checks/fixture.h"

namespace gpusim {
namespace {

using testing::Each, testing::ElementsAre, testing::IsNan;

class SimulatedKernel : public Simulator {
 protected:
  cudaError_t launch(void (*kernel)(float*), dim3 grid = 1, unsigned threads = kCount) const {
    const cudaLaunchConfig_t config{.gridDim = grid, .blockDim = threads, .stream = stream};
    return cudaLaunchKernelEx(&config, kernel, device);
  }

  std::vector<float> run(void (*kernel)(float*), const char* order = "shuffled", dim3 grid = 1) const {
    setenv("GPUSIM_THREAD_ORDER", order, /*replace=*/1);
    EXPECT_CUDA(launch(kernel, grid));
    return download();
  }
};

template <bool kBarrier>
__global__ void share_seven(float* out) {
  __shared__ float shared;
  if (threadIdx.x == 0) shared = 7;
  if (kBarrier) __syncthreads();
  out[threadIdx.x] = shared;
}

TEST_F(SimulatedKernel, WithoutItsBarrierIsRightInOneOrderOnly) {
  for (const char* order : {"forward", "reversed", "shuffled"}) EXPECT_THAT(run(share_seven<true>, order), Each(7));
  EXPECT_THAT(run(share_seven<false>, "forward"), Each(7));
  for (const char* order : {"reversed", "shuffled"}) EXPECT_THAT(run(share_seven<false>, order).back(), IsNan());
}

TEST_F(SimulatedKernel, FindsNanInSharedMemoryInEveryBlock) {
  const auto read_before_writing = [](float* out) {
    __shared__ std::array<float, kCount> shared;
    out[threadIdx.x] = shared[threadIdx.x];
    shared[threadIdx.x] = 1;
    __syncthreads();
  };
  EXPECT_THAT(run(read_before_writing, "forward", 2), Each(IsNan()));
}

TEST_F(SimulatedKernel, RunsItsBlocksInTheChosenOrder) {
  const auto name_the_block = [](float* out) { out[threadIdx.x] = static_cast<float>(10 * blockIdx.y + blockIdx.x); };
  EXPECT_THAT(run(name_the_block, "forward", {3, 2}), Each(12));
  EXPECT_THAT(run(name_the_block, "reversed", {3, 2}), Each(0));
}

TEST_F(SimulatedKernel, ShufflesAndVotesWithinEachWarp) {
  const std::vector<float> sums = run([](float* out) {
    double sum = threadIdx.x;
    for (int distance = 16; distance > 0; distance /= 2) sum += __shfl_xor_sync(~0U, sum, distance);
    out[threadIdx.x] = static_cast<float>(sum + 10000 * __ffs(__ballot_sync(~0U, threadIdx.x % 30 == 4)));
  });
  EXPECT_THAT((std::array{sums[0], sums[31], sums[32], sums[63]}), ElementsAre(50496, 50496, 31520, 31520));
}

TEST_F(SimulatedKernel, DiesAtADivergentBarrier) {
  const auto exit_early = [](float*) {
    if (threadIdx.x > 0) __syncthreads();
  };
  const auto wait_apart = [](float*) {
    if (threadIdx.x < 32) __syncthreads();
    if (threadIdx.x >= 32) __syncthreads();
  };
  EXPECT_DEATH(run(exit_early), "kernels_test.cpp:.*divergent barrier");
  EXPECT_DEATH(run(wait_apart), "kernels_test.cpp:.*divergent barrier");
}

TEST_F(SimulatedKernel, DiesAtAShuffleFromALaneThatHasExited) {
  const auto exit_early = [](float*) {
    if (threadIdx.x != 40) __shfl_xor_sync(~0U, 1, 1);
  };
  EXPECT_DEATH(run(exit_early), "lanes that have exited");
}

TEST_F(SimulatedKernel, DiesOutsideDeviceMemory) {
  EXPECT_EXIT(run([](float* out) { out[threadIdx.x + 1] = 0; }), testing::KilledBySignal(SIGSEGV), "");
  const cudaLaunchConfig_t config{.stream = stream};
  EXPECT_DEATH(cudaLaunchKernelEx(&config, share_seven<true>, pinned), "a pointer outside device memory");
}

TEST_F(SimulatedKernel, IsRefusedInASizeThatNoCardLaunches) {
  EXPECT_EQ(launch(share_seven<true>, 0), cudaErrorInvalidConfiguration);
  EXPECT_EQ(launch(share_seven<true>, {1, 65536}), cudaErrorInvalidConfiguration);
  EXPECT_EQ(launch(share_seven<true>, 1, 1025), cudaErrorInvalidConfiguration);
}

}  // namespace
}  // namespace gpusim
