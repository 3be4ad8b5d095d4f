#pragma once

#include <array>
#include <cstdint>

#include "gpusim/cublaslt/arithmetic.h"
#include "gpusim/cudnn/descriptor.h"

namespace gpusim::cudnn {

/// A tensor of lower rank gets leading axes of size 1.
using Extents = std::array<int64_t, 4>;

struct Tensor {
  explicit Tensor(const Descriptor& descriptor);

  int64_t elements() const { return dims[0] * dims[1] * dims[2] * dims[3]; }
  /// From the first element to the end of the last.
  int64_t bytes() const;
  /// The element at `offset` in a stored tensor of this type.
  float element(const void* address, int64_t offset) const {
    if (type == CUDNN_DATA_INT32) return static_cast<float>(static_cast<const std::int32_t*>(address)[offset]);
    return load(format(), address, offset);
  }
  /// Indices, lengths and truth values count as f32, which holds them exactly.
  Format format() const {
    return type == CUDNN_DATA_BFLOAT16 ? Format::kBF16 : type == CUDNN_DATA_HALF ? Format::kF16 : Format::kF32;
  }

  int64_t uid;
  cudnnDataType_t type;
  Extents dims;
  Extents strides;
  int64_t alignment;
  bool is_virtual;
  bool by_value;  ///< A scalar in host memory, read during the call.
};

/// The strides of elements that lie in row-major order without gaps. An axis of size 1 gets stride 0, and so
/// broadcasts.
Extents dense_strides(const Extents& dims);

/// Calls visit(index, offset) for each element in row-major order.
template <class Visit>
void for_each_element(const Extents& dims, const Extents& strides, const Visit& visit) {
  int64_t index = 0;
  for (int64_t i = 0; i < dims[0]; ++i) {
    for (int64_t j = 0; j < dims[1]; ++j) {
      for (int64_t k = 0; k < dims[2]; ++k) {
        const int64_t row = i * strides[0] + j * strides[1] + k * strides[2];
        for (int64_t l = 0, length = dims[3], step = strides[3]; l < length; ++l) visit(index++, row + l * step);
      }
    }
  }
}

}  // namespace gpusim::cudnn
