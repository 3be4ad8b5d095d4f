#pragma once

#include <functional>
#include <vector>

#include "gpusim/cudnn/descriptor.h"
#include "gpusim/cudnn/frame.h"

namespace gpusim::cudnn {

/// A node of an operation graph, checked and ready to run.
struct Operation {
  cudnnBackendDescriptorType_t kind;
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  std::function<void(Frame&)> run;
};

/// Forward, data gradient or weight gradient.
Operation convolution(const Descriptor& descriptor);

Operation matmul(const Descriptor& descriptor);
/// The frontend emits this for attention with no causal mask and no dropout, and spells out the rest in small steps.
Operation attention(const Descriptor& descriptor);

Operation pointwise(const Descriptor& descriptor);
Operation reduction(const Descriptor& descriptor);
Operation reshape(const Descriptor& descriptor);
Operation random_mask(const Descriptor& descriptor);

/// The operations of a graph, each after those that it reads from.
std::vector<Operation> operations_of(const Descriptor& graph);

}  // namespace gpusim::cudnn
