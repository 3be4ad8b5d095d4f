#pragma once

#include "onnx/values.h"

namespace lockstep::onnx_export {

/// Adds the operators for a node of a forward pass on one image. The first axis of each value that depends on the image
/// grows with the batch, and any other value is broadcast.
void translate(const Node& node, Values& values);

}  // namespace lockstep::onnx_export
