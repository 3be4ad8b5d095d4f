#pragma once

#include <memory>
#include <set>

#include "lockstep/config/config.h"
#include "lockstep/formats/safetensors.h"

namespace lockstep::hub {

constexpr const char* kWeightsFile = "model.safetensors";
constexpr const char* kShardIndexFile = "model.safetensors.index.json";

/// A folder's tensors, from one file or from those that its index names.
class Shards {
 public:
  explicit Shards(const Path& folder);

  const TensorTypes& tensors() const { return tensors_; }
  std::vector<float> read_floats(const std::string& name) const {
    const auto renamed = stored_names_.find(name);
    return holders_.at(name)->read_floats(renamed != stored_names_.end() ? renamed->second : name);
  }

  /// Adds the tensors of another file under the names that `rename` gives them, in place of any that have those names.
  /// Returns the names.
  std::set<std::string> overlay(const Path& file, const std::function<std::string(std::string stored)>& rename);
  bool is_overlaid(const std::string& name) const { return stored_names_.contains(name); }

 private:
  void add(const Path& file);

  TensorTypes tensors_;
  std::map<std::string, std::shared_ptr<const SafetensorsReader>> holders_;
  std::map<std::string, std::string> stored_names_;
};

/// Writes the tensors into one file, or into several and an index if they exceed `shard_bytes`. `bytes_of` is called in
/// the order of their names.
void write_shards(const Path& folder, const TensorTypes& tensors, int64_t shard_bytes,
                  const std::function<std::vector<std::byte>(const std::string& name)>& bytes_of);

}  // namespace lockstep::hub
