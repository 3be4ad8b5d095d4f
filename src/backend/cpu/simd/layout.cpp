#include "backend/cpu/simd/loops.h"

namespace lockstep::cpu {

using ops::Slice, ops::SwapAxes;

template <>
void run<kIsa>(const SwapAxes& /*op*/, const Launch& launch) {
  const Tensor& output = launch.outputs[SwapAxes::kY];
  const int64_t outer = output.shape()[1];
  const int64_t inner = output.shape()[2];
  const int64_t row_bytes = output.shape().back() * size_of(output.type.dtype);
  const auto* x = launch.in<std::byte>(SwapAxes::kX);
  auto* y = launch.out<std::byte>(SwapAxes::kY);
  parallel_rows(output.shape().rows(), output.shape().back(), [=](int64_t row) {
    const int64_t source = (row / (outer * inner) * inner + row % inner) * outer + row / inner % outer;
    __builtin_memcpy(y + row * row_bytes, x + source * row_bytes, row_bytes);
  });
}

template <>
void run<kIsa>(const Slice& op, const Launch& launch) {
  const Tensor& output = launch.outputs[Slice::kY];
  const int64_t tokens = launch.inputs[Slice::kX].shape()[1];
  const int64_t width = output.shape().back();
  with_element_type(output, [&]<class T>(T) {
    const T* x = launch.in<T>(Slice::kX);
    const T* addend = launch.in<T>(Slice::kAddend);
    T* y = launch.out<T>(Slice::kY);
    parallel_rows(output.shape().rows(), width, [=](int64_t row) {
      const int64_t token = op.first + row % op.length;
      const bool inside = token >= 0 && token < tokens;
      for_each_pack(0, width, [&](auto pack) {
        const Vec value = inside ? pack.load(x + (row / op.length * tokens + token) * width) : Vec{};
        pack.store(y + row * width, addend != nullptr ? value + pack.load(addend + row * width) : value);
      });
    });
  });
}

}  // namespace lockstep::cpu
