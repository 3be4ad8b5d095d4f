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

/// Whether the folder has a config.json of transformers or of timm.
bool is_model_folder(const Path& folder);

/// Whether any weights have been downloaded into the folder.
bool has_weights(const Path& folder);

/// Returns what ModelFolder::config() would, without needing the weights.
Config read_config(const Path& folder);

/// Offers a folder's tensors under our names, and in our order of axes.
class ModelFolder {
 public:
  /// Refuses a model that Lockstep cannot compute, naming the file and the key.
  explicit ModelFolder(const Path& folder);

  /// The model, with its preprocessing and labels, in a config whose data is fake.
  const Config& config() const { return config_; }
  /// The tensors' names and types as they are in the files.
  const TensorTypes& tensors() const;
  std::vector<float> read_floats(const std::string& name_in_file) const;

  /// Describes each tensor that is missing, has the wrong shape or is not wanted. Keyed by our name, if it has one.
  std::map<std::string, std::string> differences(const std::vector<State>& wanted) const;
  /// Reads a tensor for which differences() reports nothing.
  std::vector<float> read(const State& wanted) const;

 private:
  std::shared_ptr<const HubForm> form_;
  Config config_;
  std::shared_ptr<const Shards> weights_;
};

}  // namespace lockstep::hub
