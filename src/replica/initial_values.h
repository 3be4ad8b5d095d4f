#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "lockstep/graph/state.h"

namespace lockstep {

/// Fills the piece of an f32 state that starts at byte `offset`, a multiple of 16, as its `init` says. The values
/// depend on the seed, the state's name and their position alone.
void fill_initial(std::uint64_t seed, const State& state, int64_t offset, std::span<std::byte> piece);

}  // namespace lockstep
