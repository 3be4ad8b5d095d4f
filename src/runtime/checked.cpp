// The executor's debugging modes, which run a program op by op to find the first result that is not finite.

#include <algorithm>
#include <cmath>
#include <deque>

#include "lockstep/core/error.h"
#include "lockstep/core/small_floats.h"
#include "lockstep/core/stopwatch.h"
#include "lockstep/ops/choosing.h"
#include "lockstep/ops/layout.h"
#include "lockstep/ops/loss_scale.h"
#include "lockstep/ops/pointer.h"
#include "lockstep/ops/reduction.h"
#include "lockstep/runtime/executor.h"

namespace lockstep {
namespace {

std::string name_of(const Launch& launch) { return fmt::format("{} ({})", launch.path, launch.op.name()); }

}  // namespace

class Executor::CheckedExecutable final : public Executable {
 public:
  CheckedExecutable(Executor& executor, const Program& program) : executor_(executor) {
    for (const std::vector<Launch>& group : executor.separate_launches(program))
      ops_.emplace_back(group.back(), executor.backend_.load(group));
  }

  void run() override { run_timed(); }

  std::vector<LaunchTime> run_timed() override {
    std::vector<LaunchTime> times;
    bool is_scaled = false;  // Gradients under a loss scale are meant to overflow now and then.
    for (const auto& [launch, alone] : ops_) {
      const Stopwatch stopwatch;
      alone->run();
      times.push_back(LaunchTime::of(launch, stopwatch.seconds()));
      is_scaled = is_scaled || is_one_of<ops::LossScale>(launch.op);
      if (is_scaled || executor_.has_finite_results(launch)) continue;
      fail(
          "{} is the first to give a value that is not finite; lower optimizer.learning_rate, or look at the layers "
          "before it with --dump in place of --debug",
          name_of(launch));
    }
    return times;
  }

 private:
  Executor& executor_;
  std::vector<std::pair<Launch, std::unique_ptr<Executable>>> ops_;
};

std::unique_ptr<Executable> Executor::load_checked(const Program& program) {
  return std::make_unique<CheckedExecutable>(*this, program);
}

std::optional<std::string> Executor::find_non_finite(const Program& program) {
  std::optional<std::string> found;
  for (const std::vector<Launch>& group : separate_launches(program)) {
    if (found && group.size() == 1) continue;
    const std::unique_ptr<Executable> alone = backend_.load(group);
    alone->run();
    backend_.fence()();
    if (!found && !has_finite_results(group.back())) found = name_of(group.back());
  }
  return found;
}

// Each collective's start is delayed until its wait, since a check that failed in between would free its memory.
std::vector<std::vector<Launch>> Executor::separate_launches(const Program& program) const {
  std::vector<std::vector<Launch>> groups;
  std::deque<Launch> starts;
  for (std::size_t index = 0; index < program.graph.nodes.size(); ++index) {
    if (!program.graph.nodes[index].has_kernel()) continue;
    const Launch launch = launch_of(program, index);
    if (is_one_of<ops::AllReduceStart>(launch.op)) {
      starts.push_back(launch);
    } else if (is_one_of<ops::AllReduceWait>(launch.op)) {
      groups.push_back({starts.front(), launch});
      starts.pop_front();
    } else {
      groups.push_back({launch});
    }
  }
  return groups;
}

bool Executor::is_finite(const Tensor& tensor) {
  const auto all_finite = [&]<class T>(T) {
    std::vector<T> buffer(std::min(tensor.elements(), kMebibyte));
    for (int64_t first = 0; first < tensor.elements(); first += kMebibyte) {
      const auto piece = std::span(buffer).first(std::min(tensor.elements() - first, kMebibyte));
      backend_.download(std::as_writable_bytes(piece), static_cast<const std::byte*>(tensor.data) + first * sizeof(T));
      if (!std::ranges::all_of(piece, [](T value) { return std::isfinite(to_float(value)); })) return false;
    }
    return true;
  };
  if (!is_floating(tensor.type.dtype)) return true;
  return with_float_type(tensor.type.dtype, all_finite);
}

bool Executor::has_finite_results(const Launch& launch) {
  // A collective's result may be another rank's fault, and a slice that does not pad leaves old bytes in its output.
  const auto* slice = launch.op.as<ops::Slice>();
  if (is_one_of<ops::AllReduceWait>(launch.op) || (slice != nullptr && !slice->pads)) return true;
  // In f16 the logit of a masked class is infinite.
  if (is_one_of<ops::KeepGroup, ops::Point>(launch.op) && launch.outputs.front().type.dtype == DType::kF16) return true;
  return std::ranges::all_of(launch.outputs, [&](const Tensor& output) { return is_finite(output); });
}

}  // namespace lockstep
