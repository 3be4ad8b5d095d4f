#pragma once

#include <string>
#include <vector>

#include "lockstep/hub/folder.h"

namespace lockstep::hub {

/// What PyTorch's batch norm counts its steps in.
constexpr const char* kCounter = "num_batches_tracked";

struct ForeignTensor {
  std::string name;
  Shape shape;
};

/// The tensors that make one of ours, of `shape`, when they are joined along their first axis. Mostly there is one.
std::vector<ForeignTensor> foreign_tensors(const std::string& ours, const Shape& shape, const ModelConfig& model,
                                           Naming naming);

/// Their convolutions' weights are [out, in, height, width] and ours [out, height, width, in]. GPT-2's linear layers
/// are [in, out]. Other tensors stay as they are.
std::vector<float> to_foreign_order(std::vector<float> values, const std::string& ours, const Shape& shape,
                                    const ModelConfig& model);
std::vector<float> from_foreign_order(std::vector<float> values, const std::string& ours, const Shape& shape,
                                      const ModelConfig& model);

}  // namespace lockstep::hub
