#include "gpusim/cudnn/operation.h"

#include <set>

namespace gpusim::cudnn {
namespace {

Operation operation_of(const Descriptor& descriptor) {
  switch (descriptor.kind()) {
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR:
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR:
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR:
      return convolution(descriptor);
    case CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR:
      return matmul(descriptor);
    case CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR:
      return attention(descriptor);
    case CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR:
      return pointwise(descriptor);
    case CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR:
      return reduction(descriptor);
    case CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR:
      return reshape(descriptor);
    case CUDNN_BACKEND_OPERATION_RNG_DESCRIPTOR:
      return random_mask(descriptor);
    default:
      throw Refusal(CUDNN_STATUS_NOT_SUPPORTED, "this operation is not simulated");
  }
}

}  // namespace

std::vector<Operation> operations_of(const Descriptor& graph) {
  std::vector<Operation> operations;
  std::set<int64_t> seen;
  for (const auto& descriptor : graph.children(CUDNN_ATTR_OPERATIONGRAPH_OPS)) {
    const Operation& operation = operations.emplace_back(operation_of(*descriptor));
    for (const Tensor& input : operation.inputs) {
      const bool is_new = seen.insert(input.uid).second;
      require(!is_new || !input.is_virtual, CUDNN_STATUS_BAD_PARAM, "a virtual tensor must be written, then read");
    }
    for (const Tensor& output : operation.outputs) {
      require(seen.insert(output.uid).second, CUDNN_STATUS_BAD_PARAM, "an output must have an id of its own");
    }
  }
  require(!operations.empty(), CUDNN_STATUS_BAD_PARAM, "a graph must have an operation");
  return operations;
}

}  // namespace gpusim::cudnn
