#pragma once

#include <memory>
#include <optional>

#include "lockstep/cluster/cluster.h"
#include "lockstep/plan/memory_fitting.h"
#include "lockstep/replica/replica.h"
#include "lockstep/saved/tokenizers.h"

namespace lockstep {

/// What one rank has to work with.
struct Machine {
  const Cluster& cluster;
  Backend& backend;
  /// For each rank, before any data is loaded; the same on all ranks. The first is where the backend keeps tensors.
  int64_t free_memory_bytes;
  int64_t free_host_bytes;
  int threads;  ///< They compute on a CPU, and otherwise read samples.
  /// Collective. Refuses a job that needs a kernel which is wrong on this device.
  std::function<void(const Graphs&)> prove_kernels = [](const Graphs&) {};
};

/// Those that read samples, of a rank that has `threads`.
int loader_threads(const Data& data, const Target& target, int threads);

/// Rank 0's. The plan's total spreads the copy that rank 0 saves from over the ranks that share its host's memory.
int64_t most_bytes_of_a_rank(const JobPlan& plan, const Config& config, const Target& target);

/// The stages between a config and a replica. Each is collective, and a refusal on any rank reaches all.
/// @{
/// Rank 0 alone calls `tokenizer`.
Task load_task(const Machine& machine, const Config& config,
               const std::function<std::optional<TokenizerFiles>(const Config&)>& tokenizer = find_tokenizer);

/// Decides the `options` that follow from the machine. Refuses a job that does not fit.
JobPlan plan_to_fit(const Machine& machine, const Task& task, PlanOptions options, const EarlierChoices& earlier = {});

/// All ranks run the engines that rank 0 chooses, and rank 0 keeps to its `earlier_choices`.
std::unique_ptr<Replica> allocate_replica(const Machine& machine, const Task& task, const JobPlan& plan,
                                          const EngineChoices& earlier_choices = {});
/// @}

}  // namespace lockstep
