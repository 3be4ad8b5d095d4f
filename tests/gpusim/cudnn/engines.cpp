#include "gpusim/cudnn/engines.h"

#include <algorithm>
#include <iterator>

#include "gpusim/device.h"
#include "gpusim/settings.h"

namespace gpusim::cudnn {
namespace {

constexpr int64_t kPackedBytes = 16;
constexpr int64_t kMoreThanAnyCard = int64_t{1} << 40;
constexpr std::size_t kBackwardProducts = 5;
constexpr auto kTensorCore = CUDNN_NUMERICAL_NOTE_TENSOR_CORE;

int64_t round_up(int64_t value, int64_t multiple) { return (value + multiple - 1) / multiple * multiple; }

/// What tensor cores ask of an operand. cuDNN itself may accept less, and then crawl or fault.
void check_operand(const Tensor& tensor, int unit_axis) {
  require(tensor.type != CUDNN_DATA_BFLOAT16 || compute_capability() >= 80, CUDNN_STATUS_NOT_SUPPORTED_ARCH_MISMATCH,
          "bf16 needs compute capability 8.0");
  require(tensor.alignment % kPackedBytes == 0 && tensor.strides[unit_axis] == 1, CUDNN_STATUS_NOT_SUPPORTED_LAYOUT,
          "an operand must be aligned to 16 bytes, and its channels must be neighbours");
  for (int axis = 0; axis < 4; ++axis) {
    const int64_t elements = axis == unit_axis ? tensor.dims[axis] : tensor.strides[axis];
    require(elements * size_of(tensor.format()) % kPackedBytes == 0 || (axis != unit_axis && tensor.dims[axis] == 1),
            CUDNN_STATUS_NOT_SUPPORTED_LAYOUT, "an operand's channels and strides must be multiples of 16 bytes");
  }
}

std::vector<Engine> convolution_engines(const Operation& convolution) {
  const Tensor& result = convolution.outputs.front();
  for (const Tensor& tensor : {convolution.inputs[0], convolution.inputs[1], result}) {
    require(tensor.type == result.type && tensor.type != CUDNN_DATA_INT64 && tensor.type != CUDNN_DATA_INT32 &&
                !tensor.is_virtual,
            CUDNN_STATUS_NOT_SUPPORTED_DATA_TYPE, "a convolution's tensors must be stored, in one floating type");
    check_operand(tensor, 1);
  }
  const bool tf32 = result.type == CUDNN_DATA_FLOAT && compute_capability() >= 80;
  return {
      {.builds = false},
      {.workspace_bytes = kMoreThanAnyCard},
      {{CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC}, {.repeatable = false}},
      {{CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION}, {.partial_sums = result.format()}},
      {{CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS}, {.operands = Format::kBF16}},
      {{kTensorCore}, {.operands = tf32 ? Format::kTF32 : Format::kF32}, convolution.inputs[0].bytes()},
      {.workspace_bytes = convolution.inputs[0].bytes() + convolution.inputs[1].bytes() + result.bytes()},
      {{CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP}},
  };
}

bool is_statistics(const Tensor& tensor) { return tensor.type == CUDNN_DATA_FLOAT && tensor.dims[3] == 1; }

/// The backward pass either adds up dQ with atomics, in a stored f32 tensor, or keeps the gradient of all scores.
bool accumulates_dq(const Operation& product) {
  return !product.outputs[0].is_virtual && product.outputs[0].type == CUDNN_DATA_FLOAT;
}

void check_attention_tensors(const Operation& product) {
  std::vector<Tensor> tensors = product.inputs;
  tensors.insert(tensors.end(), product.outputs.begin(), product.outputs.end());
  for (const Tensor& tensor : tensors) {
    if (tensor.is_virtual || tensor.by_value || tensor.type == CUDNN_DATA_INT32 || is_statistics(tensor)) continue;
    check_operand(tensor, tensor.strides[3] == 1 ? 3 : 2);
  }
}

// The workspaces are those of cuDNN 9.19, which aligns them itself: the frontend puts its own tensors in front.
std::vector<Engine> attention_engines(const std::vector<Operation>& products) {
  const bool backward = products.size() == kBackwardProducts;
  const bool whole = products.size() == 1 && products[0].kind == CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR;
  require(backward || whole || products.size() == 2, CUDNN_STATUS_NOT_SUPPORTED_GRAPH_PATTERN,
          "only one convolution, or attention, is simulated");
  const Tensor& q = products[0].inputs[0];
  const Tensor& k = products[0].inputs[1];
  const auto [samples, heads, queries, depth] = q.dims;
  require(size_of(q.format()) == 2 && k.type == q.type, CUDNN_STATUS_NOT_SUPPORTED_DATA_TYPE,
          "attention needs bf16 or f16");
  require(depth <= (backward && compute_capability() / 10 != 9 ? 128 : 256), CUDNN_STATUS_NOT_SUPPORTED_SHAPE,
          "a head has at most 256 channels, and in the backward pass 128 except on Hopper");
  std::ranges::for_each(products, check_attention_tensors);

  Engine hopper{{kTensorCore}, {.operands = q.format()}, 256, 1};
  Engine ampere{{kTensorCore}, {.operands = q.format()}, backward ? 128 : 0, 1};
  if (backward && accumulates_dq(products.back())) {
    hopper.arithmetic.repeatable = ampere.arithmetic.repeatable = false;  // As in cuDNN 9.19, no note says so.
    ampere.workspace_bytes += samples * heads * round_up(queries, 8) * depth * size_of(Format::kF32);
  } else if (backward) {
    const int64_t bytes_per_key = samples * heads * round_up(queries, 64) * size_of(Format::kBF16);
    hopper.workspace_bytes += bytes_per_key * round_up(k.dims[3], 128);
    ampere.workspace_bytes += bytes_per_key * round_up(k.dims[3], 64);
  }
  if (backward && k.dims[1] < heads) {  // Each query head's gradients of the keys and the values.
    for (Engine* engine : {&hopper, &ampere})
      engine->workspace_bytes += 2 * samples * heads * k.dims[3] * depth * size_of(Format::kBF16);
  }
  if (compute_capability() / 10 == 9) return {hopper, ampere};
  return {ampere};
}

bool is_convolution(const std::vector<Operation>& graph) {
  const auto kind = graph.front().kind;
  return graph.size() == 1 && (kind == CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR ||
                               kind == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR ||
                               kind == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR);
}

std::vector<Operation> products_of(const std::vector<Operation>& graph) {
  std::vector<Operation> products;
  std::ranges::copy_if(graph, std::back_inserter(products), [](const Operation& operation) {
    return operation.kind == CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR ||
           operation.kind == CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR;
  });
  return products;
}

}  // namespace

std::string name_of(const std::vector<Operation>& graph) {
  if (is_convolution(graph)) return "a convolution";
  return products_of(graph).size() == kBackwardProducts ? "attention backward" : "attention forward";
}

std::vector<Engine> engines_for(const std::vector<Operation>& graph) {
  require(!is_planted("GPUSIM_REFUSED_WORK", name_of(graph)), CUDNN_STATUS_NOT_SUPPORTED, "there is no engine");
  return is_convolution(graph) ? convolution_engines(graph.front()) : attention_engines(products_of(graph));
}

}  // namespace gpusim::cudnn
