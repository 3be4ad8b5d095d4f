#pragma once

#include <string>
#include <vector>

#include "lockstep/hub/folder.h"

namespace lockstep::hub {

/// The tensors that make one of ours when they are joined along their first axis. Mostly there is one.
std::vector<std::string> foreign_names(const std::string& ours, const ModelConfig& model, Naming naming);

/// The shape of each of those `parts`.
Shape foreign_shape(const std::string& ours, const Shape& shape, int64_t parts);

/// Between our convolution weights, of `shape` [out, height, width, in], and theirs, [out, in, height, width]. A
/// tensor of another rank stays as it is.
std::vector<float> to_foreign_order(std::vector<float> values, const Shape& shape);
std::vector<float> from_foreign_order(std::vector<float> values, const Shape& shape);

}  // namespace lockstep::hub
