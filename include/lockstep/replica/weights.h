#pragma once

#include "lockstep/checkpoint/checkpoint.h"
#include "lockstep/replica/replica.h"
#include "lockstep/saved/saved_model.h"

/// Moves a replica's weights and optimizer state in and out. Whatever comes in is made or read by rank 0 and broadcast,
/// so the replicas start out identical, and no other rank needs to see the file.
namespace lockstep {

/// Collective. Each tensor depends on the seed and its name alone.
void initialize_weights(Replica& replica, const Cluster& cluster, std::uint64_t seed);

/// Collective; `model` is null except on rank 0, and has been checked. The tensors in `afresh` are initialised.
void load_weights(Replica& replica, const Cluster& cluster, const SavedModel* model,
                  const std::set<std::string>& afresh, std::uint64_t seed);

/// The weights of a new run: those of model.embedding_file and model.pretrained, or else initial ones. Both calls are
/// collective.
class FirstWeights {
 public:
  /// Refuses a pretrained model that does not fit the plan, but for its head.
  FirstWeights(const Config& config, const JobPlan& plan, const Cluster& cluster);
  void load(Replica& replica) const;
  /// The pretrained model's, for a run that has this tokenizer. It is not collective, and only rank 0 gets any.
  hub::SourceMetadata source_metadata(const TokenizerFiles& tokenizer) const;

 private:
  const Config& config_;
  const Cluster& cluster_;
  std::optional<SavedModel> pretrained_;  // On rank 0.
  std::set<std::string> afresh_;
  std::vector<float> embeddings_;  // Likewise, and only if there is a file.
};

/// Refuses what FirstWeights would, and reads no weights. A pretrained model needs only its config.json.
void check_first_weights(const Config& config, const JobPlan& plan);

/// Collective; `checkpoint` is null except on rank 0. The state of another kind of optimizer is left out, with a
/// warning.
void restore_weights(Replica& replica, const Cluster& cluster, const Checkpoint* checkpoint);

/// A frozen weight may be stored in bf16 alone. All ranks have that copy, and only rank 0 has the original.
enum class FrozenWeights : std::uint8_t { kOriginal, kAsStored };

/// The contents are valid while the replica lives. Of a sharded tensor it reads this rank's shares, and leaves the rest
/// of a piece alone.
CheckpointContents checkpoint_contents(Replica& replica, FrozenWeights frozen = FrozenWeights::kOriginal);

}  // namespace lockstep
