#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "gpusim/cudnn/operation.h"

namespace gpusim::cudnn {

/// One way to run a graph. Its arithmetic is as poor as its notes allow.
struct Engine {
  std::vector<cudnnBackendNumericalNote_t> notes;
  Arithmetic arithmetic;
  int64_t workspace_bytes = 0;
  int64_t workspace_alignment = 16;
  bool builds = true;  ///< The heuristics may name an engine whose plan then fails.
};

/// "a convolution", "attention forward" or "attention backward".
std::string name_of(const std::vector<Operation>& graph);

/// The engines that a careful caller must reject come first, and the last is the fallback. A graph that has no engine
/// is refused with the reason.
std::vector<Engine> engines_for(const std::vector<Operation>& graph);

}  // namespace gpusim::cudnn
