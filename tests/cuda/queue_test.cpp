// When the host waits for the device, and when it does not.

#include <numeric>

#include "cuda/simulation.h"
#include "lockstep/backend/cuda/loader.h"
#include "lockstep/replica/machine.h"
#include "lockstep/replica/weights.h"

namespace lockstep::test {
namespace {

class CudaQueue : public testing::Test {
 protected:
  void SetUp() override {
    setenv("LOCKSTEP_CUDA_MODULE", module_path("simulated").c_str(), /*replace=*/1);
    setenv("XDG_CACHE_HOME", LOCKSTEP_SIMULATED_FOLDER "/cache", /*replace=*/1);
    unsetenv("CUDA_VISIBLE_DEVICES");
    ASSERT_EQ(cuda::survey().obstacle, "");
  }

  const Cluster cluster;
};

/// While this lives, any wait for the device runs into its deadline.
struct HaltedDevice {
  HaltedDevice() { setenv("GPUSIM_HALTED", "1", /*replace=*/1); }
  ~HaltedDevice() { unsetenv("GPUSIM_HALTED"); }
};

TEST_F(CudaQueue, TinyStagingBuffersCarryEveryByte) {
  const auto backend = cuda::make_backend({.staging_bytes = 256}, cluster);
  std::vector<std::int32_t> expected(5000);
  std::iota(expected.begin(), expected.end(), 1);
  const std::span bytes = std::as_bytes(std::span(expected));
  const DeviceMemory memory = backend->allocate(std::ssize(bytes));

  // Pieces from 1 byte to several buffers, each from a source that is gone before the device runs.
  for (std::size_t done = 0, size = 1; done < bytes.size(); done += size, size += 37) {
    const std::span part = bytes.subspan(done, std::min(size, bytes.size() - done));
    std::vector piece(part.begin(), part.end());
    backend->upload(memory.get() + done, piece);
    std::ranges::fill(piece, std::byte{0});
  }
  std::vector<std::int32_t> actual(expected.size());
  backend->download(std::as_writable_bytes(std::span(actual)), memory.get());
  EXPECT_EQ(actual, expected);
}

TEST_F(CudaQueue, StagingGrowsSoThatAMicroBatchIsUploadedWithoutAWait) {
  const auto backend = cuda::make_backend({.timeout_seconds = 3, .staging_bytes = 256}, cluster);
  const std::vector expected(5000, std::byte{7});
  const DeviceMemory memory = backend->allocate(std::ssize(expected));
  backend->expect_uploads(std::ssize(expected));
  {
    const HaltedDevice halted;
    backend->upload(memory.get(), expected);
  }
  std::vector<std::byte> actual(expected.size());
  backend->download(actual, memory.get());
  EXPECT_EQ(actual, expected);
}

TEST_F(CudaQueue, TheHostDoesNotWaitInsideAStep) {
  const auto backend = cuda::make_backend({.autotune = false, .timeout_seconds = 3}, cluster);
  const Machine machine{cluster, *backend, 2048 * kMebibyte, 2048 * kMebibyte, 1};
  const Task task = load_task(
      machine, Config::load(source_path("configs/smoke_transformer.json"),
                            {{"train.batch_size", 4}, {"train.micro_batch_size", 2}, {"train.precision", "f32"}}));
  const JobPlan plan = plan_to_fit(machine, task, {Purpose::kTraining});
  const auto replica = allocate_replica(machine, task, plan);
  initialize_weights(*replica, cluster, /*seed=*/0);
  {
    const HaltedDevice halted;
    for (int step = 0; step < 3; ++step) replica->step(1e-3);
  }
  EXPECT_EQ(replica->last_step().updates, 3);
}

// In a process of its own, since the backend gives the device up for good.
TEST_F(CudaQueue, AWaitForAHaltedDeviceEndsAtTheDeadline) {
  const auto wait = [&] {
    const auto backend = cuda::make_backend({.timeout_seconds = 0.1}, cluster);
    const HaltedDevice halted;
    try {
      backend->fence()();
    } catch (const Error& error) {
      cluster.abort(error);
    }
  };
  EXPECT_EXIT(wait(), testing::ExitedWithCode(1), "has not finished a program in 0.1 s");
}

}  // namespace
}  // namespace lockstep::test
