// How much memory and disk a plan needs.

#include "lockstep/data/batch_stream.h"
#include "plan/planner.h"

namespace lockstep {

std::vector<MemoryItem> itemize_memory(const Planner& job) {
  const auto& [task, target, plan] = job;
  // Training keeps its stream open while evaluation reads another.
  const int64_t streams = BatchStream::memory_bytes(task.data.layout, plan.options.micro_batch_size) +
                          BatchStream::memory_bytes(task.data.eval_layout(), plan.options.micro_batch_size);
  const int64_t reading = streams + task.data.decoding_bytes(plan.options.loader_threads);
  const int64_t on_host =
      target.has_own_memory() ? 0 : task.data.memory_bytes + plan.options.unforeseen_bytes + reading;
  const int64_t snapshot =
      target.has_own_memory() ? 0 : ceil_div(plan.host_snapshot_bytes(task.config), plan.options.ranks_on_host);
  // The groups of a hybrid sharding are connected after the free memory has been measured.
  constexpr int64_t kBuffersOfAGroup = 512 * kMebibyte;
  const bool is_hybrid = plan.options.sharding.is_on() && plan.options.sharding.ranks < plan.options.ranks;
  const int64_t groups = is_hybrid && target.has_own_memory() ? 2 * kBuffersOfAGroup : 0;
  const int64_t uploads = target.reserve_for_uploads(plan.states.bytes_of(StateKind::kTransfer));
  return {{"parameters", plan.states.bytes_of(StateKind::kParameter) + plan.states.bytes_of(StateKind::kStatistic)},
          {"working_weights", plan.states.bytes_of(StateKind::kWorking) + plan.states.bytes_of(StateKind::kReference)},
          {"gradients", plan.states.bytes_of(StateKind::kSum)},
          {"optimizer", plan.states.bytes_of(StateKind::kOptimizer) + plan.states.bytes_of(StateKind::kAverage)},
          {"activations", plan.arena_bytes},
          {"decoding", plan.decoding ? plan.decoding->memory_bytes() : 0},
          {"data", on_host + plan.states.bytes_of(StateKind::kTransfer)},
          {"reserve", target.reserve_bytes() + uploads + snapshot + groups}};
}

Record memory_record(const std::vector<MemoryItem>& items) {
  Record record;
  for (const MemoryItem& item : items) record.add(item.name, item.bytes);
  return record.add("total", total_bytes(items));
}

int64_t JobPlan::parameter_count(bool trainable_only) const {
  int64_t count = 0;
  for (const State& state : states) {
    if (state.kind == StateKind::kParameter && (state.trainable || !trainable_only)) {
      count += state.logical_shape.elements();
    }
  }
  return count;
}

int64_t JobPlan::snapshot_bytes(const Config& config) const {
  if (!config.output_dir || !config.checkpoint.async) return 0;
  int64_t bytes = 0;
  for (const State& state : states) {
    if (state.is_saved()) bytes += state.elements_of_share(0).end * size_of(state.saved_type().dtype);
  }
  return bytes;
}

int64_t JobPlan::checkpoint_bytes() const {
  int64_t bytes = 0;
  for (const State& state : states) bytes += state.is_saved() ? state.saved_type().bytes() : 0;
  return bytes;
}

}  // namespace lockstep
