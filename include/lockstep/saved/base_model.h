#pragma once

#include <memory>

#include "lockstep/checkpoint/checkpoint.h"
#include "lockstep/graph/state.h"

namespace lockstep {

class SavedModel;

/// The pretrained model from which a LoRA run reads its frozen parameters, and of which its checkpoints only know the
/// place and the checksums.
class BaseModel {
 public:
  static constexpr const char* kFile = "base.json";

  /// For a new run, whose first reading of each tensor is passed to note().
  explicit BaseModel(Path folder) : folder_(std::move(folder)) {}
  /// For a checkpoint. `moved_to` replaces the place that it has recorded. The base is not opened yet.
  BaseModel(const Checkpoint& checkpoint, const std::optional<Path>& moved_to);

  void note(const std::string& tensor, std::span<const float> values);
  /// The content of kFile.
  std::string description() const;

  /// Refuses a base that is gone, or that has another architecture than `states`.
  const SavedModel& open(const StateTable& states) const;
  /// Reads a tensor after open(), and refuses one that has changed.
  std::vector<float> read(const State& tensor) const;

 private:
  Path folder_;
  std::map<std::string, std::uint32_t> checksums_;
  mutable std::shared_ptr<const SavedModel> model_;
};

}  // namespace lockstep
