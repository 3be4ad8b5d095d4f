#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lockstep/formats/file.h"
#include "lockstep/graph/state.h"

namespace lockstep {

/// Keeps the f32 values of frozen weights that the device stores only in bf16, so that a checkpoint has them unrounded.
/// They lie in a temporary file on the host of the rank that saves them. Values that bf16 holds exactly, as a bf16
/// model's are, take no room.
class FrozenOriginals {
 public:
  /// Stores a range of a weight's elements as it is loaded. A range that starts this rank's share discards the weight's
  /// earlier ranges.
  void keep(const State& weight, int64_t first, std::span<const float> values);
  /// Puts the f32 originals back into a range of elements that has been read from the device.
  void restore(const std::string& weight, int64_t first, std::span<float> values) const;

 private:
  struct Run {
    int64_t first = 0;
    int64_t count = 0;
    int64_t offset = 0;  // The offset in the temporary file.
  };

  std::optional<File> file_;
  int64_t file_bytes_ = 0;
  std::map<std::string, std::vector<Run>> runs_;
};

}  // namespace lockstep
