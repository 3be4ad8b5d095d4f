// The small steps between attention's products.

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>

#include "gpusim/cudnn/operation.h"

namespace gpusim::cudnn {
namespace {

using Run = std::function<void(Frame&)>;

void require_broadcastable(const Tensor& small, const Tensor& large) {
  for (int axis = 0; axis < 4; ++axis) {
    require(small.dims[axis] == large.dims[axis] || small.dims[axis] == 1, CUDNN_STATUS_BAD_PARAM_SHAPE_MISMATCH,
            "an axis must have the full size, or size 1");
  }
}

/// The elements of `source` that `strides` pick, in the shape of `result`.
Floats gather(const Floats& source, const Extents& strides, const Tensor& result) {
  Floats elements(result.elements());
  for_each_element(result.dims, strides, [&](int64_t index, int64_t offset) { elements[index] = source[offset]; });
  return elements;
}

Floats broadcast(Frame& frame, const Tensor& input, const Tensor& result) {
  return gather(frame.read(input), dense_strides(input.dims), result);
}

template <class Function>
Run unary(const Tensor& x, const Tensor& y, Function function) {
  return [=](Frame& frame) {
    Floats elements = broadcast(frame, x, y);
    std::ranges::transform(elements, elements.begin(), function);
    frame.write(y, std::move(elements));
  };
}

template <class Function>
Run binary(const std::vector<Tensor>& inputs, const Tensor& y, Function function) {
  require(inputs.size() == 2, CUDNN_STATUS_BAD_PARAM, "this pointwise mode takes two inputs");
  return [=](Frame& frame) {
    Floats elements = broadcast(frame, inputs[0], y);
    std::ranges::transform(elements, broadcast(frame, inputs[1], y), elements.begin(), function);
    frame.write(y, std::move(elements));
  };
}

/// The first input where the third is true, and the second elsewhere.
Run selection(const std::vector<Tensor>& inputs, const Tensor& y) {
  require(inputs.size() == 3, CUDNN_STATUS_BAD_PARAM, "a selection takes three inputs");
  return [=](Frame& frame) {
    Floats elements = broadcast(frame, inputs[0], y);
    const Floats otherwise = broadcast(frame, inputs[1], y);
    const Floats condition = broadcast(frame, inputs[2], y);
    for (std::size_t i = 0; i < elements.size(); ++i) {
      if (condition[i] == 0) elements[i] = otherwise[i];
    }
    frame.write(y, std::move(elements));
  };
}

Run indices_along(int64_t axis, const Tensor& y) {
  Extents strides{};
  strides.at(axis) = 1;
  Floats indices(y.dims[axis]);
  std::iota(indices.begin(), indices.end(), 0.0F);
  return [=](Frame& frame) { frame.write(y, gather(indices, strides, y)); };
}

Run pointwise_run(const Descriptor& settings, const std::vector<Tensor>& inputs, const Tensor& y) {
  switch (settings.value<cudnnPointwiseMode_t>(CUDNN_ATTR_POINTWISE_MODE)) {
    case CUDNN_POINTWISE_IDENTITY:
      return unary(inputs[0], y, std::identity{});
    case CUDNN_POINTWISE_EXP:
      return unary(inputs[0], y, [](float x) { return std::exp(x); });
    case CUDNN_POINTWISE_LOG:
      return unary(inputs[0], y, [](float x) { return std::log(x); });
    case CUDNN_POINTWISE_ADD:
      return binary(inputs, y, std::plus{});
    case CUDNN_POINTWISE_SUB:
      return binary(inputs, y, std::minus{});
    case CUDNN_POINTWISE_MUL:
      return binary(inputs, y, std::multiplies{});
    case CUDNN_POINTWISE_DIV:
      return binary(inputs, y, std::divides{});
    case CUDNN_POINTWISE_CMP_GE:
      return binary(inputs, y, std::greater_equal{});
    case CUDNN_POINTWISE_CMP_GT:
      return binary(inputs, y, std::greater{});
    case CUDNN_POINTWISE_CMP_LT:
      return binary(inputs, y, std::less{});
    case CUDNN_POINTWISE_LOGICAL_AND:
      return binary(inputs, y, [](float left, float right) { return left != 0 && right != 0; });
    case CUDNN_POINTWISE_BINARY_SELECT:
      return selection(inputs, y);
    case CUDNN_POINTWISE_GEN_INDEX:
      return indices_along(settings.value<int64_t>(CUDNN_ATTR_POINTWISE_AXIS), y);
    default:
      throw Refusal(CUDNN_STATUS_NOT_SUPPORTED, "this pointwise mode is not simulated");
  }
}

/// Each head of y is the sum of a group of neighbouring heads of x.
Run sum_of_groups(const Tensor& x, const Tensor& y) {
  const int64_t group = x.dims[1] / y.dims[1];
  require(x.dims == Extents{y.dims[0], group * y.dims[1], y.dims[2], y.dims[3]}, CUDNN_STATUS_BAD_PARAM_SHAPE_MISMATCH,
          "a sum over heads must take whole groups, and keep the other axes");
  return [=](Frame& frame) {
    const Floats& terms = frame.read(x);
    const int64_t head = y.dims[2] * y.dims[3];
    Floats sums(y.elements());
    for (int64_t i = 0; i < x.elements(); ++i) sums[i / head / group * head + i % head] += terms[i];
    frame.write(y, std::move(sums));
  };
}

/// SplitMix64's finalizer.
std::uint64_t mix(std::uint64_t bits) {
  bits = (bits ^ (bits >> 30U)) * 0xBF58476D1CE4E5B9U;
  bits = (bits ^ (bits >> 27U)) * 0x94D049BB133111EBU;
  return bits ^ (bits >> 31U);
}

}  // namespace

Operation pointwise(const Descriptor& descriptor) {
  const Tensor y(descriptor.child(CUDNN_ATTR_OPERATION_POINTWISE_YDESC));
  std::vector<Tensor> inputs{Tensor(descriptor.child(CUDNN_ATTR_OPERATION_POINTWISE_XDESC))};
  for (const AttributeName name : {CUDNN_ATTR_OPERATION_POINTWISE_BDESC, CUDNN_ATTR_OPERATION_POINTWISE_TDESC}) {
    if (descriptor.has(name)) inputs.emplace_back(descriptor.child(name));
  }
  for (const Tensor& input : inputs) require_broadcastable(input, y);
  for (const AttributeName name : {CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1, CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2}) {
    require(!descriptor.has(name) || descriptor.value<float>(name) == 1, CUDNN_STATUS_NOT_SUPPORTED,
            "scaled pointwise inputs are not simulated");
  }
  const Descriptor& settings = descriptor.child(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR);
  return {descriptor.kind(), inputs, {y}, pointwise_run(settings, inputs, y)};
}

Operation reduction(const Descriptor& descriptor) {
  const Tensor x(descriptor.child(CUDNN_ATTR_OPERATION_REDUCTION_XDESC));
  const Tensor y(descriptor.child(CUDNN_ATTR_OPERATION_REDUCTION_YDESC));
  const Descriptor& settings = descriptor.child(CUDNN_ATTR_OPERATION_REDUCTION_DESC);
  const auto mode = settings.value<cudnnReduceTensorOp_t>(CUDNN_ATTR_REDUCTION_OPERATOR);
  const bool sums = mode == CUDNN_REDUCE_TENSOR_ADD;
  require(sums || mode == CUDNN_REDUCE_TENSOR_MAX, CUDNN_STATUS_NOT_SUPPORTED, "this reduction is not simulated");
  if (sums && y.dims[1] < x.dims[1]) return {descriptor.kind(), {x}, {y}, sum_of_groups(x, y)};
  require_broadcastable(y, x);
  const auto run = [=](Frame& frame) {
    const Floats& terms = frame.read(x);
    Floats result(y.elements(), sums ? 0 : -std::numeric_limits<float>::infinity());
    for_each_element(x.dims, dense_strides(y.dims), [&](int64_t index, int64_t offset) {
      result[offset] = sums ? result[offset] + terms[index] : std::max(result[offset], terms[index]);
    });
    frame.write(y, std::move(result));
  };
  return {descriptor.kind(), {x}, {y}, run};
}

// y is another view of x's memory. Where it only permutes the axes, each keeps its size and its stride.
Operation reshape(const Descriptor& descriptor) {
  const Tensor x(descriptor.child(CUDNN_ATTR_OPERATION_RESHAPE_XDESC));
  const Tensor y(descriptor.child(CUDNN_ATTR_OPERATION_RESHAPE_YDESC));
  Extents strides{};
  for (int axis = 0; axis < 4; ++axis) {
    int source = 0;
    while (source < 4 && (x.dims[source] != y.dims[axis] || x.strides[source] != y.strides[axis])) ++source;
    require(source < 4, CUDNN_STATUS_NOT_SUPPORTED, "only a reshape that permutes axes is simulated");
    strides[axis] = dense_strides(x.dims)[source];
  }
  return {descriptor.kind(), {x}, {y}, [=](Frame& frame) { frame.write(y, gather(frame.read(x), strides, y)); }};
}

// cuDNN does not say which of Philox's bits an element gets, only that the seed and the offset decide the mask.
Operation random_mask(const Descriptor& descriptor) {
  const Tensor seed(descriptor.child(CUDNN_ATTR_OPERATION_RNG_SEED));
  const Tensor offset(descriptor.child(CUDNN_ATTR_OPERATION_RNG_OFFSET_DESC));
  const Tensor y(descriptor.child(CUDNN_ATTR_OPERATION_RNG_YDESC));
  const Descriptor& settings = descriptor.child(CUDNN_ATTR_OPERATION_RNG_DESC);
  const auto share_of_ones = settings.value<double>(CUDNN_ATTR_RNG_BERNOULLI_DIST_PROBABILITY);
  for (const Tensor& scalar : {seed, offset}) {
    require(scalar.type == CUDNN_DATA_INT64 && scalar.elements() == 1 && !scalar.is_virtual, CUDNN_STATUS_BAD_PARAM,
            "the seed and the offset must each be one i64");
  }
  const auto run = [=](Frame& frame) {
    const std::uint64_t key = mix(mix(frame.read_integer(seed)) + frame.read_integer(offset));
    Floats mask(y.elements());
    for (std::size_t i = 0; i < mask.size(); ++i) {
      mask[i] = static_cast<double>(mix(key ^ mix(i + 1))) * 0x1p-64 < share_of_ones ? 1 : 0;
    }
    frame.write(y, std::move(mask));
  };
  return {descriptor.kind(), {seed, offset}, {y}, run};
}

}  // namespace gpusim::cudnn
