#pragma once

#include <span>
#include <vector>

#include "lockstep/graph/state.h"

namespace lockstep {

/// Resizes a table of positions as ops::ResizePositions and transformers do, or with `antialiases` as timm does.
std::vector<float> resize_positions(std::span<const float> table, const Traits::PatchGrid& from,
                                    const Traits::PatchGrid& to, bool antialiases);

}  // namespace lockstep
