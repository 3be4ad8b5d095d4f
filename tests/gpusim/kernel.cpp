#include "gpusim/kernel.h"

#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>
#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <utility>
#include <vector>

#include "gpusim/device.h"
#include "gpusim/errors.h"
#include "gpusim/settings.h"
#include "gpusim/shared_memory/bounds.h"

namespace gpusim {
namespace {

using boost::context::fiber;

constexpr std::size_t kStackBytes = 128 << 10;

/// 0 to count - 1, in the order that the settings ask for. Shuffles differ between launches, and repeat between runs.
std::vector<unsigned> running_order(unsigned count) {
  static std::minstd_rand random;
  std::vector<unsigned> order(count);
  std::iota(order.begin(), order.end(), 0);
  const std::string name = text_setting("GPUSIM_THREAD_ORDER", "shuffled");
  if (name == "reversed") {
    std::reverse(order.begin(), order.end());
  } else if (name == "shuffled") {
    std::shuffle(order.begin(), order.end(), random);
  } else if (name != "forward") {
    fault("GPUSIM_THREAD_ORDER must be forward, reversed or shuffled");
  }
  return order;
}

/// Threads that wait for each other: a block at a barrier, or a warp at a shuffle.
struct Group {
  std::vector<unsigned> members;  ///< The one to run first comes last.
  unsigned arrived = 0;
  Site site;
};

struct Warp : Group {
  std::array<std::uint64_t, kWarpSize> offered{};
  std::array<std::uint64_t, kWarpSize> exchanged{};
};

/// Runs the blocks of one launch. A thread keeps a fiber only while it waits, so a kernel that never waits runs wholly
/// on one. A warp that has shuffled goes on at once, and so gets as far ahead of the others as barriers let it.
class BlockRunner {
 public:
  BlockRunner(const std::function<void()>& body, unsigned threads)
      : body_(body), warps_((threads + kWarpSize - 1) / kWarpSize), waiting_(threads) {
    block_.members = running_order(threads);
    std::reverse(block_.members.begin(), block_.members.end());
    for (const unsigned thread : block_.members) warps_[thread / kWarpSize].members.push_back(thread);
    current = this;
  }

  void run_block() {
    // A kernel whose threads never wait has no use for shared memory.
    if (std::exchange(any_waited_, false)) fill_shared_memory_with_nan();
    runnable_ = block_.members;
    while (!runnable_.empty()) {
      fiber& waiting = waiting_[pop_runnable()];
      fiber suspended = (waiting ? std::move(waiting) : take_idle_fiber()).resume();
      (std::exchange(thread_waits_, false) ? waiting_[threadIdx.x] : idle_fibers().emplace_back()) =
          std::move(suspended);
    }
    for (const Warp& warp : warps_) {
      if (warp.arrived > 0) fault_at(warp.site, "a shuffle or vote lacks lanes that have exited or wait elsewhere");
    }
    if (block_.arrived > 0) fault_at(block_.site, "divergent barrier: some threads have exited without it");
  }

  void wait_for_block(Site site) {
    if (arrive(block_, site) == block_.members.size()) release(block_);
    suspend();
  }

  const std::array<std::uint64_t, kWarpSize>& exchange_in_warp(unsigned mask, std::uint64_t value, Site site) {
    if (mask != ~0U) fault_at(site, "only the full mask is simulated");
    Warp& warp = warps_[threadIdx.x / kWarpSize];
    warp.offered[threadIdx.x % kWarpSize] = value;
    if (arrive(warp, site) == kWarpSize) {
      warp.exchanged = warp.offered;
      release(warp);
    }
    suspend();
    return warp.exchanged;
  }

  static inline BlockRunner* current = nullptr;

 private:
  [[noreturn]] static void fault_at(Site site, const char* problem) {
    fault(fmt::format("{}:{}: block ({}, {}): {}", site.file, site.line, blockIdx.x, blockIdx.y, problem));
  }

  /// Never destroyed: that would unwind their stacks with an exception, which AddressSanitizer cannot follow.
  static std::vector<fiber>& idle_fibers() {
    static auto* const fibers = new std::vector<fiber>;
    return *fibers;
  }

  static fiber take_idle_fiber() {
    if (idle_fibers().empty()) {
      return {std::allocator_arg, boost::context::protected_fixedsize_stack(kStackBytes), serve};
    }
    fiber idle = std::move(idle_fibers().back());
    idle_fibers().pop_back();
    return idle;
  }

  /// The life of a fiber, which outlasts many launches.
  static fiber serve(fiber&& scheduler) {
    while (true) {
      current->scheduler_ = std::move(scheduler);
      current->run_new_threads();
      scheduler = std::move(current->scheduler_).resume();
    }
  }

  void run_new_threads() {
    body_();
    while (!runnable_.empty() && !waiting_[runnable_.back()]) {
      pop_runnable();
      body_();
    }
  }

  unsigned pop_runnable() {
    threadIdx.x = runnable_.back();
    runnable_.pop_back();
    return threadIdx.x;
  }

  static unsigned arrive(Group& group, Site site) {
    if (group.arrived > 0 && (site.line != group.site.line || site.file != group.site.file)) {
      fault_at(site, "divergent barrier or shuffle: other threads wait at another one");
    }
    group.site = site;
    return ++group.arrived;
  }

  void release(Group& group) {
    group.arrived = 0;
    runnable_.insert(runnable_.end(), group.members.begin(), group.members.end());
  }

  void suspend() {
    thread_waits_ = any_waited_ = true;
    scheduler_ = std::move(scheduler_).resume();
  }

  const std::function<void()>& body_;
  Group block_;
  std::vector<Warp> warps_;
  std::vector<unsigned> runnable_;  // The next to run comes last.
  std::vector<fiber> waiting_;      // By thread.
  fiber scheduler_;
  bool thread_waits_ = false;
  bool any_waited_ = true;
};

void run_grid(dim3 grid, dim3 block, const std::function<void()>& thread) {
  gridDim = grid;
  blockDim = block;
  BlockRunner runner(thread, block.x);
  for (const unsigned index : running_order(grid.x * grid.y)) {
    blockIdx = {index % grid.x, index / grid.x, 0};
    runner.run_block();
  }
}

}  // namespace

cudaError_t launch(const cudaLaunchConfig_t& config, const char* signature, std::function<void()> thread) {
  if (sticky_error != cudaSuccess) return sticky_error;
  const dim3 grid = config.gridDim;
  const dim3 block = config.blockDim;
  if (grid.z != 1 || block.y != 1 || block.z != 1 || config.dynamicSmemBytes > 0 || config.numAttrs > 0) {
    return refuse(cudaErrorNotSupported, "only plain launches of 1-D blocks in 2-D grids are simulated");
  }
  if (grid.x < 1 || grid.x > 0x7FFFFFFF || grid.y < 1 || grid.y > 0xFFFF || block.x < 1 || block.x > 1024) {
    return refuse(cudaErrorInvalidConfiguration,
                  fmt::format("no card launches {} x {} blocks of {} threads", grid.x, grid.y, block.x));
  }
  enqueue(config.stream, std::string("a kernel, ") + signature,
          [grid, block, thread = std::move(thread)] { run_grid(grid, block, thread); });
  return cudaSuccess;
}

void wait_for_block(Site site) { BlockRunner::current->wait_for_block(site); }

const std::array<std::uint64_t, kWarpSize>& exchange_in_warp(unsigned mask, std::uint64_t value, Site site) {
  return BlockRunner::current->exchange_in_warp(mask, value, site);
}

}  // namespace gpusim
