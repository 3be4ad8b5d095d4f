#pragma once

#include "lockstep/checkpoint/checkpoint.h"
#include "lockstep/replica/replica.h"
#include "lockstep/saved/saved_model.h"

/// Loads and saves a replica's weights and optimizer state. Rank 0 initializes or reads the values and broadcasts them,
/// a piece at a time, so the replicas start out identical, and no other rank needs to see the file.
namespace lockstep {

/// Collective. Each tensor depends on the seed and its name alone.
void initialize_weights(Replica& replica, const Cluster& cluster, std::uint64_t seed);

/// Collective; `model` is null except on rank 0, and has been checked. The tensors in `afresh` are initialised.
/// The optional `base` notes the checksums of the tensors that checkpoints will leave to it.
void load_weights(Replica& replica, const Cluster& cluster, const SavedModel* model,
                  const std::set<std::string>& afresh, std::uint64_t seed, BaseModel* base = nullptr);

/// Collective; `base` is null except on rank 0, and is open. Loads the parameters that a checkpoint leaves to it.
void load_base(Replica& replica, const Cluster& cluster, const BaseModel* base);

/// Collective. Loads DPO's reference model, if the replica has one and rank 0's optional checkpoint too.
void load_references(Replica& replica, const Cluster& cluster, const Checkpoint* checkpoint);

/// Collective. Gives these parameters the values that rank 0 has for them.
void replace_weights(Replica& replica, const Cluster& cluster, const std::map<std::string, std::vector<float>>& values);

/// Collective; `checkpoint` is null except on rank 0. The optimizer's state and the averages are matched by name. What
/// the checkpoint lacks starts afresh, and the log names it.
void restore_weights(Replica& replica, const Cluster& cluster, const Checkpoint* checkpoint);

/// The replica's tensors for a checkpoint, valid while the replica lives. Of a sharded tensor, only
/// this rank's share can be read.
CheckpointContents checkpoint_contents(Replica& replica);

/// The pieces of `tensors` that a rank writes to a checkpoint, in the order of their names. The ranks of the first
/// replica write their shares, and rank 0 also all tensors that are not sharded.
std::vector<Piece> pieces_saved_by(int rank, const TensorTypes& tensors, const StateTable& states);
std::vector<Piece> pieces_saved_by(int rank, const CheckpointContents& contents, const StateTable& states);

/// All logical elements of a state. Collective if the state is sharded.
std::vector<float> read_whole(Replica& replica, const Cluster& cluster, const State& state);

}  // namespace lockstep
