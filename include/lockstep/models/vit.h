#pragma once

#include "lockstep/config/config.h"
#include "lockstep/graph/scope.h"

namespace lockstep::models {

/// The Vision Transformer (Dosovitskiy et al. 2021): u8 [N, H, W, C] -> logits [N, classes].
Value vit(const Scope& scope, Value images, const VitConfig& config);

/// Its parts. u8 [N, H, W, C] -> [N, 1 + patches, width], with the class token first and the positions added.
Value vit_tokens(const Scope& scope, Value images, const VitConfig& config);
/// [N, T, width] -> the same, through the blocks and the last norm.
Value vit_blocks(const Scope& scope, Value tokens, const VitConfig& config);
/// [N, T, width] -> [N, width]
Value class_token(const Scope& scope, Value tokens);

}  // namespace lockstep::models
