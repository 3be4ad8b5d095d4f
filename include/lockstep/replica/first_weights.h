#pragma once

#include "lockstep/replica/replica.h"
#include "lockstep/saved/saved_model.h"

namespace lockstep {

/// The starting weights of a new run: from model.embedding_file and model.pretrained, or else newly initialized. The
/// constructor and load() are collective.
class FirstWeights {
 public:
  /// Refuses a pretrained model that does not match the plan. Only its head may differ.
  FirstWeights(const Config& config, const JobPlan& plan, const Cluster& cluster);
  /// On rank 0, returns the base of a run whose checkpoints leave parameters to one.
  std::optional<BaseModel> load(Replica& replica) const;
  /// Collective. Whether the pretrained model's head is replaced by a new one.
  bool has_new_head(const StateTable& states) const;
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

}  // namespace lockstep
