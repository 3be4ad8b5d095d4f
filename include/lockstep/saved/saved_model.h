#pragma once

#include <optional>
#include <set>

#include "lockstep/checkpoint/checkpoint.h"
#include "lockstep/hub/folder.h"
#include "lockstep/hub/source_metadata.h"
#include "lockstep/saved/base_model.h"

namespace lockstep {

/// What a MODEL names: a checkpoint, a run's best or newest one, or a folder from Hugging Face's hub.
class SavedModel {
 public:
  /// Whether a head that is missing or of another size, or a smaller vocabulary, is a reason to refuse.
  enum class Head : std::uint8_t { kMustFit, kMayDiffer };

  /// `base` replaces the place of the pretrained model that a checkpoint with adapters has recorded.
  explicit SavedModel(const Path& model, const std::optional<Path>& base = {});

  const Path& folder() const { return folder_; }
  const Config& config() const { return config_; }
  /// The values that the model was trained with but its config does not state. A checkpoint that lacks
  /// model.white_level scaled 16-bit images by their full range.
  std::vector<Setting> implied_settings() const;
  /// Exactly one of checkpoint() and hub_folder() is null.
  const Checkpoint* checkpoint() const { return checkpoint_ ? &*checkpoint_ : nullptr; }
  const hub::ModelFolder* hub_folder() const { return hub_ ? &*hub_ : nullptr; }

  hub::SourceMetadata source_metadata() const;

  /// Refuses a different architecture, naming the tensors. Returns the tensors to initialize afresh: the head and any
  /// new adapters, if they differ and `head` allows it.
  std::set<std::string> check(const StateTable& wanted, Head head) const;
  /// Reads a tensor that has passed check(), or its moving average if the checkpoint has one. A tensor with a row for
  /// each token is grown to the wanted vocabulary, and a table of patches' positions is resized. Adapters are merged
  /// into a weight that is wanted without them.
  std::vector<float> read(const State& wanted) const;

  /// For a model that has passed check(): the first model without adapters among itself, its base and that one's base.
  Path root_folder() const;
  /// Whether the tensor is that model's own.
  bool has_from_root(const State& tensor) const;

 private:
  std::vector<float> read_stored(const State& tensor) const;
  void merge_adapters(const State& weight, std::span<float> values) const;

  Path folder_;
  std::optional<Checkpoint> checkpoint_;
  std::optional<hub::ModelFolder> hub_;
  Config config_;
  StateTable tuned_states_;  // The model's states, if it has adapters or weights in NF4.
  std::optional<BaseModel> base_;
};

bool is_from_hub(const Path& model);

/// The parameters and running statistics.
TensorTypes model_tensors(const StateTable& states);

/// Those of model_tensors() that a checkpoint holds.
TensorTypes saved_model_tensors(const StateTable& states);

/// The value of model.pretrained among the settings of a command that opens a saved model.
std::optional<Path> stated_base(const std::vector<Setting>& settings);

/// SavedModel::check() for a folder that has no weights, but a `config`.
void check_described_model(const Path& folder, const Config& config, const StateTable& wanted);

/// Refuses, naming the tensors, a checkpoint of another architecture.
void check_architecture(const Checkpoint& checkpoint, const StateTable& wanted);

/// The config of a MODEL, without reading its weights.
Config describe_pretrained(const Path& pretrained);

}  // namespace lockstep
