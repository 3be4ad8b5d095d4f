#include <algorithm>
#include <array>

#include "gpusim/checks/fixture.h"
#include "gpusim/device.h"

namespace gpusim {
namespace {

using testing::Each, testing::IsNan;

class SimulatedRuntime : public Simulator {
 protected:
  void fill(cudaStream_t on, float value) const {
    enqueue(on, "fill", [this, value] { std::fill_n(device, kCount, value); });
  }

  void add_to_all(cudaStream_t on, float addend) const {
    enqueue(on, "add", [this, addend] { std::for_each_n(device, kCount, [&](float& value) { value += addend; }); });
  }

  void double_all(cudaStream_t on) const {
    enqueue(on, "double", [this] { std::for_each_n(device, kCount, [](float& value) { value *= 2; }); });
  }

  /// Launches what `issue` enqueues as a graph, `times` times, unless the capture ends in an error.
  cudaError_t capture_and_launch(const std::function<void()>& issue, int times = 1) const {
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;
    EXPECT_CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
    issue();
    if (const cudaError_t error = cudaStreamEndCapture(stream, &graph)) return error;
    EXPECT_CUDA(cudaGraphInstantiate(&executable, graph, 0));
    EXPECT_CUDA(cudaGraphDestroy(graph));
    for (int time = 0; time < times; ++time) EXPECT_CUDA(cudaGraphLaunch(executable, stream));
    return cudaGraphExecDestroy(executable);
  }
};

TEST_F(SimulatedRuntime, KeepsTheHostOutOfDeviceMemoryWhichStartsAsNan) {
  EXPECT_THAT(download(), Each(IsNan()));
  EXPECT_EXIT(*static_cast<volatile float*>(device) = 1, testing::KilledBySignal(SIGSEGV), "");
}

TEST_F(SimulatedRuntime, ReadsAPinnedSourceOnlyWhenTheCopyRuns) {
  std::fill_n(pinned, kCount, 1);
  EXPECT_CUDA(cudaMemcpyAsync(device, pinned, kBytes, cudaMemcpyHostToDevice, stream));
  std::fill_n(pinned, kCount, 2);
  EXPECT_THAT(download(), Each(2));
}

TEST_F(SimulatedRuntime, RefusesCopiesThatOverrunOrUsePageableMemory) {
  std::array<float, kCount> pageable{};
  EXPECT_EQ(cudaMemcpyAsync(device, pageable.data(), kBytes, cudaMemcpyHostToDevice, stream), cudaErrorInvalidValue);
  EXPECT_EQ(cudaMemcpyAsync(device + 1, pinned, kBytes, cudaMemcpyHostToDevice, stream), cudaErrorInvalidValue);
  EXPECT_EQ(cudaMemcpyAsync(device, pinned, kBytes, cudaMemcpyDeviceToHost, stream), cudaErrorInvalidValue);
}

TEST_F(SimulatedRuntime, GivesAWrongResultForAnyMissingWait) {
  enum Missing { kNothing, kFork, kJoin, kJoinUntilTooLate };
  const auto wrong_results = [&](Missing missing) {
    int wrong = 0;
    for (int round = 0; round < 16; ++round) {
      fill(stream, 1);
      if (missing != kFork) make_wait(side, stream);
      double_all(side);
      if (missing == kNothing || missing == kFork) make_wait(stream, side);
      add_to_all(stream, 1);
      if (missing == kJoinUntilTooLate) make_wait(stream, side);
      wrong += download().front() != 3 ? 1 : 0;
    }
    return wrong;
  };
  EXPECT_EQ(wrong_results(kNothing), 0);
  for (const Missing missing : {kFork, kJoinUntilTooLate, kJoin}) EXPECT_GT(wrong_results(missing), 0) << missing;
}

TEST_F(SimulatedRuntime, RunsNothingThatTheHostDoesNotWaitFor) {
  fill(stream, 1);
  fill(side, 7);
  add_to_all(stream, 1);
  EXPECT_THAT(download(), Each(2));
}

TEST_F(SimulatedRuntime, ReplaysAGraphOfTwoStreamsWithTheArgumentsOfItsCapture) {
  EXPECT_CUDA(cudaMemsetAsync(device, 0, kBytes, stream));
  float addend = 1;
  const auto add_then_double = [&] {
    add_to_all(stream, addend);
    addend = 100;
    make_wait(side, stream);
    double_all(side);
    make_wait(stream, side);
  };
  EXPECT_CUDA(capture_and_launch(add_then_double, 2));
  EXPECT_THAT(download(), Each(6));
}

TEST_F(SimulatedRuntime, EnforcesTheRulesOfCapture) {
  const auto leave_unjoined = [&] {
    make_wait(side, stream);
    fill(side, 1);
  };
  EXPECT_EQ(capture_and_launch(leave_unjoined), cudaErrorStreamCaptureUnjoined);
  EXPECT_EQ(cudaEventQuery(event), cudaErrorCapturedEvent);

  void* memory = nullptr;
  EXPECT_CUDA(cudaEventRecord(event, side));
  EXPECT_EQ(capture_and_launch([&] { cudaMalloc(&memory, 1); }), cudaErrorStreamCaptureInvalidated);
  EXPECT_EQ(capture_and_launch([&] { cudaEventQuery(event); }), cudaErrorStreamCaptureInvalidated);
  EXPECT_EQ(capture_and_launch([&] { cudaStreamWaitEvent(stream, event, 0); }), cudaErrorStreamCaptureInvalidated);
}

TEST_F(SimulatedRuntime, DiesOnTheDefaultStreamAndOnAnotherDevicesStream) {
  EXPECT_DEATH(fill(nullptr, 1), "the default stream");
  EXPECT_DEATH((cudaSetDevice(1), fill(stream, 1)), "a stream of another device");
}

}  // namespace
}  // namespace gpusim
