#pragma once

#include "lockstep/checkpoint/checkpoint.h"
#include "lockstep/replica/replica.h"
#include "lockstep/saved/saved_model.h"

/// Loads and saves a replica's weights and optimizer state. Rank 0 initializes or reads the values and broadcasts them,
/// so the replicas start out identical, and no other rank needs to see the file.
namespace lockstep {

/// Collective. Each tensor depends on the seed and its name alone.
void initialize_weights(Replica& replica, const Cluster& cluster, std::uint64_t seed);

/// Collective; `model` is null except on rank 0, and has been checked. The tensors in `afresh` are initialised.
void load_weights(Replica& replica, const Cluster& cluster, const SavedModel* model,
                  const std::set<std::string>& afresh, std::uint64_t seed);

/// The starting weights of a new run: from model.embedding_file and model.pretrained, or else newly initialized. The
/// constructor and load() are collective.
class FirstWeights {
 public:
  /// Refuses a pretrained model that does not match the plan. Only its head may differ.
  FirstWeights(const Config& config, const JobPlan& plan, const Cluster& cluster);
  void load(Replica& replica) const;
  /// The pretrained model's metadata, for a run with this tokenizer. Not collective; empty except on rank 0.
  hub::SourceMetadata source_metadata(const TokenizerFiles& tokenizer) const;

 private:
  const Config& config_;
  const Cluster& cluster_;
  std::optional<SavedModel> pretrained_;  // Only on rank 0.
  std::set<std::string> afresh_;
  std::vector<float> embeddings_;  // Only on rank 0, and only with model.embedding_file.
};

/// Refuses what FirstWeights would, and reads no weights. A pretrained model needs only its config.json.
void check_first_weights(const Config& config, const JobPlan& plan);

/// Collective; `checkpoint` is null except on rank 0. The optimizer's state and the averages are matched by name. What
/// the checkpoint lacks starts afresh, and the log names it.
void restore_weights(Replica& replica, const Cluster& cluster, const Checkpoint* checkpoint);

/// A frozen weight may be stored in bf16 alone. All ranks have that copy, and only rank 0 has the original.
enum class FrozenWeights : std::uint8_t { kOriginal, kAsStored };

/// The replica's tensors for a checkpoint, valid while the replica lives. Reading a sharded tensor fills in only this
/// rank's shards, and leaves the rest of the piece unchanged.
CheckpointContents checkpoint_contents(Replica& replica, FrozenWeights frozen = FrozenWeights::kOriginal);

}  // namespace lockstep
