#include "lockstep/train/fit.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "lockstep/core/units.h"

namespace lockstep {
namespace {

/// Most jobs ask for no larger micro-batch, and need just one try.
constexpr int64_t kFirstTry = 256;

/// The largest micro-batch up to `most` that fits, or 0. It doubles before it bisects, so that no library is asked to
/// plan a size far beyond the memory.
int64_t largest_that_fits(const Task& task, const Target& target, PlanOptions options, int64_t most,
                          int64_t memory_bytes) {
  const auto fits = [&](int64_t size) {
    options.micro_batch_size = size;
    return plan_job(task, target, options).total_memory_bytes() <= memory_bytes;
  };
  int64_t good = 0;
  int64_t size = std::min(most, kFirstTry);
  for (; fits(size); size = std::min(most, 2 * size)) {
    good = size;
    if (good == most) return good;
  }
  for (int64_t bad = size; bad - good > 1;) {
    const int64_t middle = (good + bad) / 2;
    (fits(middle) ? good : bad) = middle;
  }
  return good;
}

/// With the micro-batch that "auto" takes, or the least that the model can learn from if none fits.
JobPlan plan_largest(const Task& task, const Target& target, PlanOptions options, int64_t memory_bytes) {
  const TrainConfig& train = task.config.train;
  const int64_t share = ceil_div(train.batch_size, options.ranks);
  if (share <= kFirstTry) {
    options.micro_batch_size = share;
    JobPlan plan = plan_job(task, target, options);
    if (plan.total_memory_bytes() <= memory_bytes && (share > 1 || plan.needs_two_rows.empty())) return plan;
  }
  options.micro_batch_size = 1;
  JobPlan plan = plan_job(task, target, options);
  if (plan.total_memory_bytes() <= memory_bytes) {
    const int64_t largest = largest_that_fits(task, target, options, share, memory_bytes);
    options.micro_batch_size = ceil_div(share, ceil_div(share, largest));
    plan = plan_job(task, target, options);
  }
  if (options.micro_batch_size > 1 || plan.needs_two_rows.empty() || train.batch_size == 1) return plan;
  options.micro_batch_size = 2;
  return plan_job(task, target, options);
}

/// The chunks of the loss to try, the fastest first. The first follows from the shapes alone, and is large enough that
/// adding up the head's gradient after each chunk costs little.
std::vector<int64_t> loss_chunks(const Task& task, const Target& target) {
  const auto* model = std::get_if<LanguageModelConfig>(&task.config.model);
  if (model == nullptr) return {0};
  const TrainConfig& train = task.config.train;
  if (train.loss_chunk) return {*train.loss_chunk};
  const auto for_logits = [&](int64_t mebi) {
    return std::max<int64_t>(64, mebi * kMebibyte / model->vocabulary.value());
  };
  const int64_t usual = for_logits(target.has_own_memory() ? 512 : 64);
  return train.reproducible ? std::vector{usual} : std::vector{usual, for_logits(4)};
}

/// "the output of head, f32[8,1024,50304] (1.54 GiB)", for the largest few of the states and the values in the arena.
std::string largest_tensors(const JobPlan& plan) {
  constexpr std::size_t kNamed = 4;
  std::map<std::string, TensorType> by_name;
  const auto meet = [&](const std::string& name, const TensorType& type) {
    if (type.bytes() > by_name[name].bytes()) by_name[name] = type;
  };
  for (const State& state : plan.states) meet(state.name, state.type);
  for (const Program* program : plan.programs()) {
    for (const Node& node : program->graph.nodes) {
      for (const Value& output : node.outputs) {
        if (output && program->values[output.id].block == Block::kArena)
          meet("the output of " + node.path, output.type);
      }
    }
  }
  std::vector<std::pair<std::string, TensorType>> tensors(by_name.begin(), by_name.end());
  std::ranges::stable_sort(tensors, std::greater{}, [](const auto& tensor) { return tensor.second.bytes(); });
  std::vector<std::string> named;
  for (const auto& [name, type] : std::span(tensors).first(std::min(kNamed, tensors.size()))) {
    named.push_back(fmt::format("{}, {} ({})", name, to_string(type), format_bytes(type.bytes())));
  }
  return fmt::format("{}", fmt::join(named, "; "));
}

}  // namespace

DType choose_precision(const TrainConfig& config, const Target& target) {
  using Precision = TrainConfig::Precision;
  const bool bf16 = config.precision == Precision::kAuto ? target.prefers_bf16() : config.precision == Precision::kBF16;
  return bf16 ? DType::kBF16 : DType::kF32;
}

JobPlan plan_within(const Task& task, const Target& target, PlanOptions options, int64_t memory_bytes,
                    const EarlierChoices& earlier) {
  const TrainConfig& train = task.config.train;
  std::vector<std::pair<int64_t, bool>> savings;
  for (const int64_t chunk : earlier.loss_chunk ? std::vector{*earlier.loss_chunk} : loss_chunks(task, target)) {
    savings.emplace_back(chunk, train.recompute.value_or(false));
  }
  if (!train.recompute && options.purpose == Purpose::kTraining) savings.emplace_back(savings.back().first, true);

  const std::optional<int64_t> size = train.micro_batch_size ? train.micro_batch_size : earlier.micro_batch_size;
  options.micro_batch_size = std::min(size.value_or(1), train.batch_size);
  JobPlan plan;
  for (const auto& saving : savings) {
    std::tie(options.loss_chunk, options.recompute) = saving;
    plan = size ? plan_job(task, target, options) : plan_largest(task, target, options, memory_bytes);
    if (plan.total_memory_bytes() <= memory_bytes) break;
  }
  return plan;
}

std::optional<std::string> explain_misfit(const JobPlan& plan, const Task& task, const Target& target,
                                          int64_t memory_bytes) {
  if (plan.total_memory_bytes() <= memory_bytes) return {};
  std::vector<std::string> parts;
  for (const MemoryItem& item : plan.memory) {
    if (item.bytes > 0) parts.push_back(item.name + " " + format_bytes(item.bytes));
  }
  const int64_t size = plan.options.micro_batch_size;
  const int64_t largest = largest_that_fits(task, target, plan.options, size, memory_bytes);
  const std::string remedy = largest > 0
                                 ? fmt::format("set train.micro_batch_size to {} or less", largest)
                                 : "not even a train.micro_batch_size of 1 fits, so use a smaller model, smaller "
                                   "samples or fewer ranks on each host";
  return fmt::format(
      "the job needs {} of memory for each rank with micro-batches of {} ({}), but {} is free; {}{}. The largest "
      "tensors are {}",
      format_bytes(plan.total_memory_bytes()), size, fmt::join(parts, ", "), format_bytes(memory_bytes), remedy,
      plan.options.recompute || plan.options.purpose != Purpose::kTraining ? "" : ", or set train.recompute",
      largest_tensors(plan));
}

}  // namespace lockstep
