#pragma once

#include <functional>

#include "lockstep/graph/state.h"
#include "lockstep/model/kinds.h"

namespace lockstep::onnx_export {

using ReadState = std::function<std::vector<float>(const State& tensor)>;

/// Writes the model's forward pass as an ONNX file, whole or not at all: normalized images f32[N, C, H, W] -> logits
/// [N, classes], for any N. The file's metadata has the preprocessing and the labels.
void write_model(const Path& file, const ImageClassifier& model, const ReadState& read);

}  // namespace lockstep::onnx_export
