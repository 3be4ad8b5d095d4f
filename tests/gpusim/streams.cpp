#include "gpusim/streams.h"

#include <chrono>
#include <fstream>
#include <memory>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "gpusim/cards.h"
#include "gpusim/device.h"
#include "gpusim/errors.h"
#include "gpusim/settings.h"

using namespace gpusim;
using Clock = std::chrono::steady_clock;

/// A node owns its arguments, as they were at capture. It comes after nodes with lower indices only.
struct CUgraph_st {
  struct Node {
    Attempt attempt;
    TaskList after;
  };
  std::vector<Node> nodes;
};

struct CUgraphExec_st {
  CUgraph_st graph;
};

struct CUstream_st {
  int card = current_card();
  TaskList last;                          ///< What the next task must come after.
  std::optional<TaskList> last_captured;  ///< What the next node depends on, while the stream is being captured.
};

struct CUevent_st {
  struct Record {
    TaskId task = 0;
    std::shared_ptr<Clock::time_point> time;
    bool queried = false;
  };
  struct CapturedRecord {
    int capture = 0;
    TaskList nodes;
  };
  bool timed = false;
  std::optional<Record> record;
  std::optional<CapturedRecord> captured;  ///< Set if the newest record was made during a capture.
};

namespace gpusim {

void trace(const std::string& what) {
  const std::string folder = text_setting("GPUSIM_TRACE", "");
  if (!folder.empty()) std::ofstream(folder + "/" + std::to_string(current_card()), std::ios::app) << what << '\n';
}

namespace {

struct Capture {
  int number = 0;
  std::vector<cudaStream_t> streams;  ///< The first began it.
  CUgraph_st graph;
  bool spoiled = false;
};

std::set<cudaStream_t> live_streams;
std::optional<Capture> capture;
int captures_begun = 0;

/// The default stream is left out on purpose: work on it would not be captured, and would not overlap.
CUstream_st& checked(cudaStream_t stream, const std::string& what) {
  if (!live_streams.contains(stream)) fault(what + " on the default stream, or on a destroyed one");
  return *stream;
}

cudaError_t spoil_capture(cudaError_t error, const std::string& reason) {
  if (capture) capture->spoiled = true;
  return refuse(error, reason);
}

/// Whether every node lies on a path to one of `ends`.
bool all_lead_to(const CUgraph_st& graph, const TaskList& last) {
  std::set<TaskId> ends(last.begin(), last.end());
  for (TaskId index = std::ssize(graph.nodes) - 1; index >= 0; --index) {
    if (!ends.contains(index)) return false;
    ends.insert(graph.nodes[index].after.begin(), graph.nodes[index].after.end());
  }
  return true;
}

}  // namespace

void enqueue_attempt(cudaStream_t stream, const std::string& what, Attempt attempt) {
  if (checked(stream, what).card != current_card()) fault(what + " on a stream of another device");
  trace(stream->last_captured ? "captured " + what : what);
  if (capture && stream->last_captured) {
    capture->graph.nodes.push_back({std::move(attempt), *stream->last_captured});
    stream->last_captured = TaskList{std::ssize(capture->graph.nodes) - 1};
  } else {
    stream->last = {schedule(std::move(attempt), stream->last)};
  }
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): the capture moves it.
void enqueue(cudaStream_t stream, const std::string& what, std::function<void()> work) {
  enqueue_attempt(stream, what, [what, work = std::move(work)] {
    if (is_planted("GPUSIM_HANGING_WORK", what)) return false;
    if (is_planted("GPUSIM_FAULTING_WORK", what)) sticky_error = cudaErrorIllegalAddress;
    try {
      if (sticky_error == cudaSuccess) work();
    } catch (const std::exception& error) {
      fault(what + ": " + error.what());
    }
    return true;
  });
}

cudaError_t check_not_capturing(const std::string& call) {
  return capture ? spoil_capture(cudaErrorStreamCaptureUnsupported, call + " during a capture") : cudaSuccess;
}

}  // namespace gpusim

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  if (least != nullptr) *least = 0;
  if (greatest != nullptr) *greatest = -5;
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned /*flags*/, int /*priority*/) {
  live_streams.insert(*stream = new CUstream_st);
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  if (checked(stream, "cudaStreamDestroy").last_captured) return check_not_capturing("cudaStreamDestroy");
  live_streams.erase(stream);
  delete stream;
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  std::optional<TaskList>& last_captured = checked(stream, "cudaStreamWaitEvent").last_captured;
  if (event->captured) {
    if (!capture || capture->number != event->captured->capture) {
      return spoil_capture(cudaErrorCapturedEvent, "a wait for an event that was recorded in an earlier capture");
    }
    if (!last_captured) {
      last_captured.emplace();
      capture->streams.push_back(stream);
    }
    last_captured->insert(last_captured->end(), event->captured->nodes.begin(), event->captured->nodes.end());
  } else if (event->record) {
    if (last_captured) return spoil_capture(cudaErrorStreamCaptureIsolation, "a capture waits for work outside it");
    stream->last.push_back(event->record->task);
  }
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  if (sticky_error != cudaSuccess) return sticky_error;
  *event = new CUevent_st{.timed = (flags & cudaEventDisableTiming) == 0};
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  const std::optional<TaskList>& last_captured = checked(stream, "cudaEventRecord").last_captured;
  *event = {.timed = event->timed};
  if (capture && last_captured) {
    event->captured = {capture->number, *last_captured};
  } else {
    const auto time = std::make_shared<Clock::time_point>();
    enqueue(stream, "cudaEventRecord", [time] { *time = Clock::now(); });
    event->record = {stream->last.front(), time};
  }
  return cudaSuccess;
}

/// This is what makes the device run. The first query does not, so a host that asks only once finds nothing done.
cudaError_t cudaEventQuery(cudaEvent_t event) {
  if (event->captured) return spoil_capture(cudaErrorCapturedEvent, "a query of an event recorded in a capture");
  if (const cudaError_t error = check_not_capturing("cudaEventQuery")) return error;
  if (!event->record || is_finished(event->record->task)) return sticky_error;
  return std::exchange(event->record->queried, true) && advance_to(event->record->task) ? sticky_error
                                                                                        : cudaErrorNotReady;
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  trace("cudaEventElapsedTime");
  if (!start->timed || !end->timed || !start->record || !end->record) {
    return refuse(cudaErrorInvalidResourceHandle, "cudaEventElapsedTime needs two timed and recorded events");
  }
  if (!is_finished(start->record->task) || !is_finished(end->record->task)) return cudaErrorNotReady;
  *milliseconds = std::chrono::duration<float, std::milli>(*end->record->time - *start->record->time).count();
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  if (const cudaError_t error = check_not_capturing("cudaStreamBeginCapture")) return error;
  checked(stream, "cudaStreamBeginCapture").last_captured.emplace();
  capture = {++captures_begun, {stream}};
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  *graph = nullptr;
  if (!capture || capture->streams.front() != stream) {
    return spoil_capture(cudaErrorStreamCaptureUnmatched, "cudaStreamEndCapture on a stream that began none");
  }
  Capture ended = *std::exchange(capture, std::nullopt);
  const bool joined = all_lead_to(ended.graph, *stream->last_captured);
  for (cudaStream_t member : ended.streams) member->last_captured.reset();
  if (ended.spoiled) return refuse(cudaErrorStreamCaptureInvalidated, "an earlier error spoiled the capture");
  if (!joined) return refuse(cudaErrorStreamCaptureUnjoined, "a stream has not joined the one that began the capture");
  *graph = new CUgraph_st(std::move(ended.graph));
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long /*flags*/) {
  *executable = new CUgraphExec_st{*graph};
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph, unsigned long long flags) {
  return cudaGraphInstantiateWithFlags(executable, graph, flags);
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  if (checked(stream, "cudaGraphLaunch").last_captured) return check_not_capturing("cudaGraphLaunch");
  trace("cudaGraphLaunch");
  if (static int launches = 0; ++launches == number_setting("GPUSIM_HANGING_GRAPH", 0)) {
    stream->last = {schedule([] { return false; }, stream->last)};
  }
  TaskList tasks;
  for (const CUgraph_st::Node& node : executable->graph.nodes) {
    TaskList after = node.after.empty() ? stream->last : TaskList{};
    for (const TaskId index : node.after) after.push_back(tasks[index]);
    tasks.push_back(schedule(node.attempt, after));
  }
  stream->last.insert(stream->last.begin(), tasks.rbegin(), tasks.rend());
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  delete executable;
  return cudaSuccess;
}
