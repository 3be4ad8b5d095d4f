#include "lockstep/plan/memory_fitting.h"

#include <fmt/format.h>

#include <algorithm>

#include "lockstep/core/log.h"
#include "lockstep/ops/fp8.h"
#include "lockstep/tasks/padding.h"

namespace lockstep {
namespace {

/// The first micro-batch size to try. Most jobs need no larger one, and so are planned only once.
constexpr int64_t kFirstTry = 256;

/// Plans with the largest micro-batch that fits and splits `share` evenly. If none fits, plans with the smallest that
/// the model can learn from.
JobPlan plan_largest(const Task& task, const Target& target, PlanOptions options, int64_t memory_bytes, int64_t share) {
  const auto plan_for = [&](int64_t size) {
    options.micro_batch_size = size;
    return plan_job(task, target, options);
  };
  if (share > 1 && share <= kFirstTry) {
    if (JobPlan whole = plan_for(share); whole.total_memory_bytes() <= memory_bytes) return whole;
  }
  JobPlan plan = plan_for(1);
  if (share > 1 && plan.total_memory_bytes() <= memory_bytes) {
    const int64_t largest = largest_that_fits(task, target, options, share, memory_bytes);
    plan = plan_for(ceil_div(share, ceil_div(share, largest)));
  }
  const bool needs_more =
      plan.norm_group_size() == 1 && !plan.needs_two_rows.empty() && task.config.train.batch_size > 1;
  return needs_more ? plan_for(2) : std::move(plan);
}

/// The loss chunk sizes to try, fastest first. The first depends only on the shapes, and is large enough that
/// accumulating the head's gradient after each chunk costs little.
std::vector<int64_t> loss_chunks(const Task& task, const Target& target) {
  const auto* model = task.config.model->as<TextModel>();
  if (model == nullptr) return {0};
  const TrainConfig& train = task.config.train;
  if (train.loss_chunk) return {*train.loss_chunk};
  const auto for_logits = [&](int64_t mebi) {
    return std::max<int64_t>(64, mebi * kMebibyte / model->vocabulary.value());
  };
  std::vector chunks{for_logits(512), for_logits(64), for_logits(4)};
  if (!target.has_own_memory()) chunks.erase(chunks.begin());
  if (train.reproducible) chunks.resize(1);
  return chunks;
}

struct Saving {
  int64_t loss_chunk;
  bool recompute;
};

/// The memory savings to try, fastest first. Recomputation comes before a smaller loss chunk, because each chunk reads
/// and writes the head's whole gradient, which for a large vocabulary costs more than a second forward pass.
std::vector<Saving> savings_to_try(const Task& task, const Target& target, Purpose purpose,
                                   const EarlierChoices& earlier) {
  const std::optional<bool> stated = task.config.train.recompute;
  std::vector<Saving> savings;
  for (const int64_t chunk : earlier.loss_chunk ? std::vector{*earlier.loss_chunk} : loss_chunks(task, target)) {
    savings.push_back({chunk, stated.value_or(false)});
    if (!stated && purpose == Purpose::kTraining) savings.push_back({chunk, true});
  }
  return savings;
}

/// The sizes of the group that shares one copy, smallest first: the ranks of one host, of two, and so on.
std::vector<int> group_sizes(const TrainConfig& train, const PlanOptions& options) {
  std::vector<int> sizes;
  for (int size = 2; size <= std::min<int64_t>(options.ranks, train.shard_ranks.value_or(options.ranks)); ++size) {
    if (options.ranks % size != 0) continue;
    if (train.shard_ranks) sizes.clear();
    if (train.shard_ranks || size % options.ranks_on_host == 0 || size == options.ranks) sizes.push_back(size);
  }
  return sizes;
}

/// The shardings that the config allows, in the order of their traffic. There is at least one.
std::vector<Sharding> shardings_to_try(const TrainConfig& train, const PlanOptions& options) {
  using enum Sharding::Level;
  const bool must_shard_weights = train.shard_weights == true;
  const bool may_shard_optimizer = options.purpose == Purpose::kTraining && train.shard_optimizer != false;
  std::vector<Sharding> shardings;
  const auto offer = [&](Sharding::Level level) {
    for (const int size : group_sizes(train, options)) shardings.push_back({level, size});
  };
  if (!must_shard_weights && !(may_shard_optimizer && train.shard_optimizer == true)) shardings.emplace_back();
  if (!must_shard_weights && may_shard_optimizer) offer(kOptimizer);
  if (train.shard_weights.value_or(train.shard_optimizer != false)) offer(kWeights);
  if (shardings.empty()) shardings.emplace_back();
  return shardings;
}

/// Tries each saving with each of `shardings`.
JobPlan plan_first_that_fits(const Task& task, const Target& target, PlanOptions options, int64_t memory_bytes,
                             const EarlierChoices& earlier, std::vector<Sharding> shardings) {
  const TrainConfig& train = task.config.train;
  const std::optional<int64_t> size = train.micro_batch_size ? train.micro_batch_size : earlier.micro_batch_size;
  options.micro_batch_size = std::min(size.value_or(1), train.batch_size);
  JobPlan plan;
  const auto state_fits = [&] { return plan.total_memory_bytes() - plan.arena_bytes <= memory_bytes; };
  const std::vector<Saving> savings = savings_to_try(task, target, options.purpose, earlier);
  for (const auto& [loss_chunk, recompute] : savings) {
    options.loss_chunk = loss_chunk;
    options.recompute = recompute;
    for (const Sharding& sharding : std::vector(shardings)) {
      options.sharding = sharding;
      plan = size ? plan_job(task, target, options)
                  : plan_largest(task, target, options, memory_bytes,
                                 largest_tight_micro_batch(task, options.ranks, !target.has_own_memory()));
      if (plan.total_memory_bytes() <= memory_bytes) return plan;
      // If the persistent state alone is too large, no other saving can help this sharding.
      if (!state_fits() && sharding != shardings.back()) std::erase(shardings, sharding);
    }
    if (!state_fits() && shardings.size() == 1 && recompute == savings.back().recompute) break;
  }
  return plan;
}

/// Where a card has memory to spare, takes larger loss chunks. Each chunk reads and writes the head's whole gradient.
JobPlan with_fewer_loss_chunks(JobPlan plan, const Task& task, const Target& target, int64_t memory_bytes) {
  constexpr int64_t kGrowth = 8;
  const TrainConfig& train = task.config.train;
  const int64_t ample = memory_bytes / 4 * 3;
  PlanOptions options = plan.options;
  const bool is_free_to = target.has_own_memory() && options.purpose == Purpose::kTraining && !train.loss_chunk &&
                          !train.reproducible && options.loss_chunk > 0 && plan.total_memory_bytes() < ample;
  if (!is_free_to || options.micro_batch_size * task.labels_of_a_sample() <= options.loss_chunk) return plan;
  options.loss_chunk *= kGrowth;
  JobPlan roomy = plan_job(task, target, options);
  return roomy.total_memory_bytes() <= ample ? std::move(roomy) : std::move(plan);
}

}  // namespace

DType choose_precision(const Config& config, const Target& target, Purpose purpose) {
  using enum TrainConfig::Precision;
  const TrainConfig& train = config.train;
  const bool trains = purpose == Purpose::kTraining;
  if (train.precision != kAuto)
    return train.precision == kBF16 ? DType::kBF16 : train.precision == kF16 ? DType::kF16 : DType::kF32;
  if (train.bf16_state || (trains && train.fp8) || target.prefers_bf16()) return DType::kBF16;
  // Training notices an overflow and stops, but generating would only write nonsense.
  return trains && !train.reproducible && target.prefers_f16() && config.model->fits_f16() ? DType::kF16 : DType::kF32;
}

JobPlan plan_within(const Task& task, const Target& target, PlanOptions options, int64_t memory_bytes,
                    const EarlierChoices& earlier) {
  options.fusions = task.config.cuda.fusions.value_or(target.has_own_memory() && earlier.fusions.value_or(true));
  const std::vector<Sharding> shardings = shardings_to_try(task.config.train, options);
  if (shardings.size() > 1 && std::ranges::count(shardings, earlier.sharding) > 0) {
    JobPlan plan = plan_first_that_fits(task, target, options, memory_bytes, earlier, {*earlier.sharding});
    if (plan.total_memory_bytes() <= memory_bytes) return plan;
  }
  JobPlan plan = plan_first_that_fits(task, target, std::move(options), memory_bytes, earlier, shardings);
  return earlier.loss_chunk ? std::move(plan) : with_fewer_loss_chunks(std::move(plan), task, target, memory_bytes);
}

std::string describe_sharding(const PlanOptions& options) {
  const auto [level, ranks] = options.sharding;
  if (level == Sharding::Level::kNone) return "";
  return fmt::format("the {} sharded over {} ranks{}",
                     level == Sharding::Level::kWeights ? "weights are" : "optimizer is", ranks,
                     ranks < options.ranks ? fmt::format(", in {} replicas", options.ranks / ranks) : "");
}

std::string describe_precision(const JobPlan& plan, const Config& config) {
  std::string precision = to_string(plan.options.precision);
  if (!config.train.fp8 || plan.options.purpose != Purpose::kTraining) return precision;
  const auto is_in_fp8 = [](const Node& node) { return is_one_of<ops::Fp8Product>(node.op); };
  const bool has_any = std::ranges::any_of(plan.length_buckets.back().accumulate_and_reduce.graph.nodes, is_in_fp8);
  return precision + (has_any ? " with fp8 products" : ", as no layer's shape suits fp8");
}

void log_savings(const Task& task, const Target& target, const PlanOptions& options) {
  if (options.sharding.is_on()) log::info_line(describe_sharding(options));
  if (options.recompute && !task.config.train.recompute) log::info("recomputing activations, so that the job fits");
  if (options.loss_chunk < loss_chunks(task, target).front())
    log::info("computing the loss in chunks of {} tokens, so that the job fits", options.loss_chunk);
  warn_of_unmet_sharding(task.config.train, options);
}

void warn_of_unmet_sharding(const TrainConfig& train, const PlanOptions& options) {
  const bool is_asked_for = train.shard_weights == true || train.shard_optimizer == true;
  if (!is_asked_for || options.ranks == 1 || !train.shard_ranks || !group_sizes(train, options).empty()) return;
  log::warn("nothing is sharded, as no number from 2 to train.shard_ranks ({}) divides the {} ranks; raise it",
            *train.shard_ranks, options.ranks);
}

JobPlan plan_leanest(const Task& task, const Target& target, PlanOptions options) {
  const TrainConfig& train = task.config.train;
  const Saving saving = savings_to_try(task, target, options.purpose, {}).back();
  options.loss_chunk = saving.loss_chunk;
  options.recompute = saving.recompute;
  options.sharding = shardings_to_try(train, options).back();
  if (!train.micro_batch_size) return plan_largest(task, target, options, /*memory_bytes=*/0, /*share=*/1);
  options.micro_batch_size = std::min(*train.micro_batch_size, train.batch_size);
  return plan_job(task, target, options);
}

int64_t largest_that_fits(const Task& task, const Target& target, PlanOptions options, int64_t most,
                          int64_t memory_bytes) {
  // Double the size before bisecting, so that no library is asked to plan a size far beyond the memory.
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

}  // namespace lockstep
