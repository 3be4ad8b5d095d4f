#pragma once

#include "lockstep/checkpoint/checkpoint.h"
#include "lockstep/train/replica.h"

/// Moves a replica's weights and optimizer state in and out. Whatever comes in is made or read by rank 0 and broadcast,
/// so the replicas start out identical, and no other rank needs to see the file.
namespace lockstep {

/// Collective. Each tensor depends on the seed and its name alone.
void initialize_weights(Replica& replica, const Cluster& cluster, std::uint64_t seed);

/// Refuses, naming the tensors, a checkpoint of another architecture.
void check_architecture(const Checkpoint& checkpoint, const JobPlan& plan);

/// Collective; `checkpoint` is null except on rank 0. The state of another kind of optimizer is left out, with a
/// warning.
void restore_weights(Replica& replica, const Cluster& cluster, const Checkpoint* checkpoint);

/// Valid while the replica lives.
CheckpointContents checkpoint_contents(Replica& replica);

}  // namespace lockstep
