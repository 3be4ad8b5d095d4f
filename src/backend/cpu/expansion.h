#pragma once

#include <optional>
#include <vector>

#include "lockstep/device/launch.h"

namespace lockstep::cpu {

/// A launch as a sequence of simpler ones. Their temporary tensors take the first `bytes` of its workspace, and they
/// use the rest in turn.
struct Expansion {
  std::vector<Launch> launches;
  int64_t bytes = 0;
};

/// Whether a tensor is in f16 or fp8, for which the CPU has no kernels of its own.
bool is_emulated(const Tensor& tensor);

/// Runs an op in f32, on widened copies of its inputs, and rounds its results.
Expansion widen(const Launch& launch);

/// Takes apart an op that saves a card a pass over memory, or fp8's product. Empty for any other op.
std::optional<Expansion> take_apart(const Launch& launch);

}  // namespace lockstep::cpu
