#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "lockstep/config/config.h"
#include "lockstep/formats/safetensors.h"

/// Model folders as Hugging Face's hub has them: config.json, safetensors files, and perhaps preprocessor_config.json.
namespace lockstep::hub {

class Shards;

/// Whether the folder has a config.json of transformers or of timm, or an adapter of PEFT.
bool is_model_folder(const Path& folder);

/// If the folder has an adapter of PEFT, the folder of the model that it adapts. Refuses if that cannot be found.
std::optional<Path> base_of_adapter(const Path& folder);

/// Whether any weights have been downloaded into the folder.
bool has_weights(const Path& folder);

/// Returns what ModelFolder::config() would, without needing the weights.
Config read_config(const Path& folder);

/// Offers a folder's tensors under our names, and in our order of axes.
class ModelFolder {
 public:
  /// Refuses a model that Lockstep cannot compute, naming the file and the key.
  explicit ModelFolder(const Path& folder);

  /// The folder that has config.json. For an adapter, that is its base's.
  const Path& base_folder() const { return base_folder_; }

  /// The model, with its preprocessing and labels, in a config whose data is fake.
  const Config& config() const { return config_; }
  /// The tensors' names and types as they are in the files.
  const TensorTypes& tensors() const;
  std::vector<float> read_floats(const std::string& name_in_file) const;

  /// Describes each tensor that is missing, has the wrong shape or is not wanted. Keyed by our name, if it has one.
  std::map<std::string, std::string> differences(const std::vector<State>& wanted) const;
  /// Reads a tensor for which differences() reports nothing.
  std::vector<float> read(const State& wanted) const;
  /// The rows of a matrix as it is stored, or 0 if it is missing.
  int64_t stored_rows(const State& matrix) const;
  bool is_of_timm() const;
  /// Whether an adapter supplies the tensor, and not its base.
  bool is_of_adapter(const State& tensor) const;

 private:
  Path base_folder_;
  std::shared_ptr<const HubForm> form_;
  Config config_;
  std::shared_ptr<const Shards> weights_;
};

}  // namespace lockstep::hub
