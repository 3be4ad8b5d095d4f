#include "gpusim/cudnn/tensor.h"

#include <algorithm>

namespace gpusim::cudnn {
namespace {

Extents extents_of(const Descriptor& tensor, AttributeName name) {
  const std::vector<int64_t> given = tensor.values<int64_t>(name);
  Extents extents{1, 1, 1, 1};
  require(given.size() <= extents.size(), CUDNN_STATUS_NOT_SUPPORTED_SHAPE, "more than 4 axes are not simulated");
  require(std::ranges::min(given) > 0, CUDNN_STATUS_BAD_PARAM, "sizes and strides must be positive");
  std::ranges::copy_backward(given, extents.end());
  return extents;
}

}  // namespace

Tensor::Tensor(const Descriptor& descriptor)
    : uid(descriptor.value<int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID)),
      type(descriptor.value<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE)),
      dims(extents_of(descriptor, CUDNN_ATTR_TENSOR_DIMENSIONS)),
      strides(extents_of(descriptor, CUDNN_ATTR_TENSOR_STRIDES)),
      alignment(descriptor.value<int64_t>(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT)),
      is_virtual(descriptor.flag(CUDNN_ATTR_TENSOR_IS_VIRTUAL)),
      by_value(descriptor.flag(CUDNN_ATTR_TENSOR_IS_BY_VALUE)) {
  const bool storable = type == CUDNN_DATA_FLOAT || type == CUDNN_DATA_BFLOAT16 || type == CUDNN_DATA_HALF ||
                        type == CUDNN_DATA_INT64 || type == CUDNN_DATA_INT32;
  require(storable || (is_virtual && type == CUDNN_DATA_BOOLEAN), CUDNN_STATUS_NOT_SUPPORTED_DATA_TYPE,
          "this element type is not simulated");
  require(!by_value || ((type == CUDNN_DATA_FLOAT || type == CUDNN_DATA_INT32) && elements() == 1),
          CUDNN_STATUS_NOT_SUPPORTED, "only one f32 or i32 may be passed by value");
}

int64_t Tensor::bytes() const {
  int64_t last = 0;
  for (int axis = 0; axis < 4; ++axis) last += (dims[axis] - 1) * strides[axis];
  return (last + 1) * (type == CUDNN_DATA_INT64 ? 8 : size_of(format()));
}

Extents dense_strides(const Extents& dims) {
  Extents strides{};
  int64_t stride = 1;
  for (int axis = 3; axis >= 0; --axis) {
    if (dims[axis] > 1) strides[axis] = stride;
    stride *= dims[axis];
  }
  return strides;
}

}  // namespace gpusim::cudnn
