#include "backend/cuda/module/executable.h"

#include <nvtx3/nvToolsExt.h>

#include "lockstep/core/error.h"

namespace lockstep::cuda {

namespace {

/// Names what is enqueued while it exists, for Nsight Systems. With no tool attached it does nothing.
class NvtxRange {
 public:
  explicit NvtxRange(const std::string& name) { nvtxRangePushA(name.c_str()); }
  ~NvtxRange() { nvtxRangePop(); }
  NvtxRange(const NvtxRange&) = delete;
  NvtxRange& operator=(const NvtxRange&) = delete;
};

}  // namespace

CudaExecutable::CudaExecutable(std::vector<Launch> launches, const std::function<Kernel(std::span<const Launch>)>& bind,
                               Queue& queue, const Communicator& communicator, const CardTarget& target)
    : launches_(std::move(launches)), queue_(queue), communicator_(communicator), target_(target) {
  for (std::size_t first = 0; first < launches_.size(); first = kernels_.size()) {
    std::size_t end = first + 1;
    while (end < launches_.size() && target.joins_launch(launches_[first].op, launches_[end].op)) ++end;
    kernels_.push_back(
        at_place(launches_[first].path, [&] { return bind(std::span(launches_).subspan(first, end - first)); }));
    kernels_.resize(end);
  }
}

void CudaExecutable::run() {
  if (launches_.empty()) return;
  if (!target_.options().graphs)
    return communicator_.with_deadline("a program", [&] { enqueue_all([&] { queue_.drain(); }); });

  // A program is captured on its first run, not when it is loaded. Ranks load in turn, and NCCL may wait for the other
  // ranks as it registers a gradient bucket.
  if (!graph_) communicator_.with_deadline("preparing the all-reduces", [&] { capture(); });
  const NvtxRange range("graph up to " + launches_.back().path);
  check(cudaGraphLaunch(graph_.get(), queue_.stream()), "launching a graph");
  queue_.count_program();
}

std::vector<LaunchTime> CudaExecutable::run_timed() {
  std::vector<Event> marks;
  const auto add_mark = [&] { marks.push_back(mark(queue_.stream(), /*timed=*/true)); };
  add_mark();
  communicator_.with_deadline("a program", [&] { enqueue_all(add_mark); });
  queue_.drain();

  std::vector<LaunchTime> times;
  times.reserve(launches_.size());
  for (std::size_t index = 0; index < launches_.size(); ++index) {
    const Launch& launch = launches_[index];
    if (kernels_[index])
      times.push_back(
          {launch.path, std::string(launch.op.name()), seconds_between(marks[times.size()], marks[times.size() + 1])});
    const ops::Cost cost = target_.cost_of(launch.op, types_of(launch.inputs), types_of(launch.outputs));
    times.back().cost = {times.back().cost.flops + cost.flops, times.back().cost.bytes + cost.bytes};
  }
  return times;
}

void CudaExecutable::enqueue_all(const std::function<void()>& after) {
  for (std::size_t index = 0; index < kernels_.size(); ++index) {
    if (!kernels_[index]) continue;
    at_place(launches_[index].path, [&] {
      const NvtxRange range(launches_[index].path + " " + std::string(launches_[index].op.name()));
      kernels_[index]();
      after();
    });
  }
}

void CudaExecutable::capture() {
  // The stricter modes forbid allocating on this thread, which NCCL may do.
  check(cudaStreamBeginCapture(queue_.stream(), cudaStreamCaptureModeRelaxed), "capturing a graph");
  try {
    enqueue_all([] {});
  } catch (const std::exception&) {
    device_abandoned = true;  // The device's stream is stuck in the capture.
    throw;
  }
  cudaGraph_t raw_graph = nullptr;
  check(cudaStreamEndCapture(queue_.stream(), &raw_graph), "capturing a graph");
  const Handle<cudaGraph_t, cudaGraphDestroy> graph(raw_graph);

  // Without the flag, the all-reduces would lose their stream's priority.
  cudaGraphExec_t instance = nullptr;
  check(cudaGraphInstantiateWithFlags(&instance, raw_graph, cudaGraphInstantiateFlagUseNodePriority), "making a graph");
  graph_.reset(instance);
}

}  // namespace lockstep::cuda
