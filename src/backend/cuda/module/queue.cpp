#include "backend/cuda/module/queue.h"

#include <algorithm>
#include <chrono>
#include <thread>

#include "lockstep/core/error.h"

namespace lockstep::cuda {
namespace {

constexpr std::size_t kMostProgramsInFlight = 16;
constexpr std::chrono::microseconds kPollInterval{20};

}  // namespace

void Queue::wait(const Event& event, double seconds) const {
  Deadline deadline(seconds);
  while (!poll(event, deadline, seconds)) {
    if (!communicator_.holds_up_the_device()) continue;
    communicator_.ranks().wait([&] {
      while (communicator_.holds_up_the_device() && !poll(event, deadline, seconds)) continue;
    });
  }
  communicator_.ranks().pulse();
}

bool Queue::poll(const Event& event, Deadline& deadline, double seconds) const {
  if (const cudaError_t status = cudaEventQuery(event.get()); status != cudaErrorNotReady) {
    if (status != cudaSuccess) device_abandoned = true;
    check(status, "running a kernel");
    return true;
  }
  communicator_.check_health();
  if (deadline.has_passed()) {
    device_abandoned = true;
    fail(
        "the device has not finished a program in {:g} s (train.timeout_seconds); another rank has stopped, or a "
        "kernel hangs",
        std::min(seconds, communicator_.timeout_seconds()));
  }
  std::this_thread::sleep_for(kPollInterval);
  return false;
}

void Queue::drain() {
  for (programs_.push_back(mark(stream())); !programs_.empty(); programs_.pop_front()) wait(programs_.front());
}

void Queue::count_program() {
  programs_.push_back(mark(stream()));
  if (programs_.size() <= kMostProgramsInFlight) return;
  wait(programs_.front());
  programs_.pop_front();
}

}  // namespace lockstep::cuda
