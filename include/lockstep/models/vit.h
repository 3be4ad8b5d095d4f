#pragma once

#include "lockstep/config/config.h"
#include "lockstep/graph/scope.h"

namespace lockstep::models {

/// The Vision Transformer (Dosovitskiy et al. 2021): images u8[N, H, W, C] -> logits [N, classes]. The config has
/// nothing left unstated.
Value vit(const Scope& scope, Value images, const VitConfig& config);

}  // namespace lockstep::models
