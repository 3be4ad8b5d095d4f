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
  /// The free memory for each rank before any data is loaded, equal on all ranks. `free_memory_bytes` is the memory in
  /// which the backend keeps tensors.
  int64_t free_memory_bytes;
  int64_t free_host_bytes;
  int threads;  ///< Compute threads on a CPU; otherwise data loader threads.
  /// Collective. Refuses a job that needs a kernel which is wrong on this device.
  std::function<void(const Graphs&)> prove_kernels = [](const Graphs&) {};
};

/// The number of data loader threads for a rank that has `threads` threads.
int loader_threads(const Data& data, const Target& target, int threads);

/// The memory that rank 0 needs, which is the most of any rank. Rank 0 holds the largest checkpoint snapshot, whereas
/// the plan's total spreads the snapshots over the ranks of the host.
int64_t most_bytes_of_a_rank(const JobPlan& plan, const Config& config, const Target& target);

/// The stages between a config and a replica. Each is collective, and a refusal on any rank reaches all.
/// @{
/// Rank 0 alone calls `tokenizer`.
Task load_task(const Machine& machine, const Config& config,
               const std::function<std::optional<TokenizerFiles>(const Config&)>& tokenizer = find_tokenizer,
               Purpose purpose = Purpose::kTraining);

/// Plans the job, filling in the `options` that depend on the machine. Refuses a job that does not fit.
JobPlan plan_to_fit(const Machine& machine, const Task& task, PlanOptions options, const EarlierChoices& earlier = {});

/// Allocates the replica. All ranks run the engines that rank 0 chooses, and rank 0 reuses its `earlier_choices`.
std::unique_ptr<Replica> allocate_replica(const Machine& machine, const Task& task, const JobPlan& plan,
                                          const EngineChoices& earlier_choices = {});
/// @}

}  // namespace lockstep
