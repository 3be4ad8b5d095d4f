#pragma once

#include "lockstep/config/config.h"
#include "lockstep/graph/scope.h"

namespace lockstep::models {

/// ResNet (He et al. 2016): images u8[N, H, W, C] -> logits [N, classes]. The config has nothing left unstated.
Value resnet(const Scope& scope, Value images, const ResNetConfig& config);

}  // namespace lockstep::models
