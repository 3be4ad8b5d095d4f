#include "lockstep/diagnostics/replay_check.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "lockstep/cluster/resources.h"
#include "lockstep/core/activity.h"
#include "lockstep/core/stopwatch.h"

namespace lockstep {
namespace {

/// With "auto", the checks take this share of the time.
constexpr double kShareOfTime = 0.004;
/// A check takes about as long as three micro-batches. This estimate places the first, and the others are timed.
constexpr int64_t kMicroBatchesBeforeFirstCheck = 1000;

int64_t next_multiple(int64_t after, int64_t interval) { return (after / interval + 1) * interval; }

}  // namespace

ReplayCheck::ReplayCheck(const Machine& machine, const Task& task, const JobPlan& plan, int64_t steps_done)
    : cluster_(machine.cluster), stated_interval_(task.config.train.verify_every), steps_before_launch_(steps_done) {
  if (stated_interval_ == 0) return;
  const Config& config = task.config;
  const bool on_cpu = !machine.backend.has_own_memory();
  const bool repeats = on_cpu || config.cuda.deterministic || config.train.reproducible;
  if (!repeats && stated_interval_) {
    throw SharedError(ExitStatus::kRefused,
                      "train.verify_every needs results that repeat; set cuda.deterministic to true, or leave it out");
  }
  // oneDNN blocks its sums by the sizes of the caches, so CPUs must be of one model too.
  const std::vector<std::string> platforms = cluster_.gather(machine.backend.platform() + (on_cpu ? cpu_model() : ""));
  has_alike_platforms_ = std::ranges::count(platforms, platforms.front()) == cluster_.size();
  if (stated_interval_) {
    next_step_ = next_multiple(steps_done, *stated_interval_);
  } else if (repeats && has_alike_platforms_) {
    const int64_t micro_batches =
        BatchSplit{config.train.batch_size, plan.options.micro_batch_size, cluster_.size()}.micro_batches();
    // Steps are counted from the run's start, so that a job of many short launches is checked too.
    next_step_ = next_multiple(steps_done + 1, ceil_div(kMicroBatchesBeforeFirstCheck, micro_batches));
  }
}

void ReplayCheck::check_if_due(Replica& replica, int64_t step, double seconds_of_steps) {
  if (step != next_step_) return;
  const activity::Phase phase("checking the arithmetic");
  const Stopwatch stopwatch;
  check(replica, step);
  last_passed_ = step;
  if (stated_interval_) {
    next_step_ += *stated_interval_;
    return;
  }
  const double step_seconds = seconds_of_steps / static_cast<double>(step - 1 - steps_before_launch_);
  next_step_ +=
      cluster_.max(1 + static_cast<int64_t>(stopwatch.seconds() / kShareOfTime / std::max(step_seconds, 1e-6)));
}

std::vector<Replica::Replay> ReplayCheck::replay_on_all(Replica& replica, int64_t micro_batch) const {
  const Replica::Replay own = replica.replay(micro_batch);
  std::vector<int64_t> checksums(2 * static_cast<std::size_t>(cluster_.size()));
  const auto pair_of = [&](int rank) { return std::span(checksums).subspan(2 * static_cast<std::size_t>(rank), 2); };
  std::ranges::copy(std::array{own.inputs, own.gradients}, pair_of(cluster_.rank()).begin());
  cluster_.sum(checksums);
  std::vector<Replica::Replay> all;
  all.reserve(cluster_.size());
  for (int rank = 0; rank < cluster_.size(); ++rank) {
    all.push_back({static_cast<std::uint32_t>(pair_of(rank)[0]), static_cast<std::uint32_t>(pair_of(rank)[1])});
  }
  return all;
}

void ReplayCheck::check(Replica& replica, int64_t step) const {
  // Unlike platforms round differently, so there each rank can be held only to itself.
  const auto checked_by = [&](int rank) { return has_alike_platforms_ ? (rank + 1) % cluster_.size() : rank; };
  const std::vector<Replica::Replay> first = replay_on_all(replica, cluster_.rank());
  const std::vector<Replica::Replay> second = replay_on_all(replica, checked_by(cluster_.rank()));
  for (int checker = 0; checker < cluster_.size(); ++checker) {
    const int owner = checked_by(checker);
    // Inputs differ if a file has changed between the two reads, which is not the device's fault.
    if (first[owner].inputs != second[checker].inputs || first[owner].gradients == second[checker].gradients) continue;
    if (owner == checker) accuse({owner}, step);
    if (cluster_.size() == 2) accuse({0, 1}, step);

    // All ranks compute the disputed micro-batch, and the majority is taken to be right.
    const std::vector<Replica::Replay> votes = replay_on_all(replica, owner);
    const auto is_confirmed = [&](const Replica::Replay& result) {
      return 2 * std::ranges::count(votes, result.gradients, &Replica::Replay::gradients) > cluster_.size();
    };
    std::vector<int> suspects;
    if (!is_confirmed(first[owner])) suspects.push_back(owner);
    if (!is_confirmed(second[checker])) suspects.push_back(checker);
    accuse(suspects, step);
  }
}

void ReplayCheck::accuse(const std::vector<int>& ranks, int64_t step) const {
  std::vector<std::string> names;
  names.reserve(ranks.size());
  for (const int rank : ranks) names.push_back(cluster_.describe(rank));
  throw WrongArithmetic(fmt::format(
      "step {}: {} computes wrongly: one micro-batch gave two different gradients. Nothing more is saved{}. Replace "
      "that device, and go on from an earlier checkpoint with --from",
      step, fmt::join(names, " or "),
      last_passed_ > 0 ? fmt::format(", and the last check that passed was at step {}", last_passed_) : ""));
}

}  // namespace lockstep
