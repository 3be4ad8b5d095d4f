#pragma once

#include <optional>
#include <string>

#include "lockstep/cluster/cluster.h"

namespace lockstep {

/// Finds a rank that is consistently slower than the others. A step takes equally long on all ranks, so this compares
/// the time that they do not spend waiting.
class StragglerWatch {
 public:
  explicit StragglerWatch(const Cluster& cluster) : cluster_(cluster) {}

  void add_step(double busy_seconds, int64_t micro_batches);
  /// Collective. Compares the steps since the last comparison, if they are enough. Returns a warning, once at most.
  std::optional<std::string> compare();

 private:
  const Cluster& cluster_;
  double busy_seconds_ = 0;
  int64_t micro_batches_ = 0;
  int suspect_ = -1;
  int strikes_ = 0;
  bool warned_ = false;
};

}  // namespace lockstep
