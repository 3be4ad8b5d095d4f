#include "lockstep/train/fit.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "lockstep/core/units.h"

namespace lockstep {
namespace {

/// The largest micro-batch up to `most` that fits, or 0. It doubles before it bisects, so that no library is asked to
/// plan a size far beyond the memory.
int64_t largest_that_fits(const Task& task, const Target& target, PlanOptions options, int64_t most,
                          int64_t memory_bytes) {
  const auto fits = [&](int64_t size) {
    options.micro_batch_size = size;
    return plan_job(task, target, options).total_memory_bytes() <= memory_bytes;
  };
  constexpr int64_t kFirstTry = 256;  // Most jobs ask for no more, and need just one try.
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

}  // namespace

DType choose_precision(const TrainConfig& config, const Target& target) {
  using Precision = TrainConfig::Precision;
  const bool bf16 = config.precision == Precision::kAuto ? target.prefers_bf16() : config.precision == Precision::kBF16;
  return bf16 ? DType::kBF16 : DType::kF32;
}

int64_t choose_micro_batch_size(const Task& task, const Target& target, PlanOptions options, int64_t memory_bytes) {
  const TrainConfig& train = task.config.train;
  if (train.micro_batch_size) return std::min(*train.micro_batch_size, train.batch_size);

  const int64_t share = ceil_div(train.batch_size, options.ranks);
  const int64_t largest = std::max<int64_t>(1, largest_that_fits(task, target, options, share, memory_bytes));
  options.micro_batch_size = ceil_div(share, ceil_div(share, largest));
  const bool too_small = options.micro_batch_size == 1 && !plan_job(task, target, options).needs_two_rows.empty();
  return too_small ? std::min<int64_t>(2, train.batch_size) : options.micro_batch_size;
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
  return fmt::format("the job needs {} of memory for each rank with micro-batches of {} ({}), but {} is free; {}",
                     format_bytes(plan.total_memory_bytes()), size, fmt::join(parts, ", "), format_bytes(memory_bytes),
                     remedy);
}

}  // namespace lockstep
