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
  const Tensor& input = launch.inputs[Slice::kX];
  const Tensor& output = launch.outputs[Slice::kY];
  const ops::SliceLayout layout(op, input.shape(), output.data == launch.inputs[Slice::kAddend].data);
  const int64_t written = layout.end - layout.begin;
  const int64_t blocks = ceil_div(written, kBlockElements);
  if (blocks == 0) return;

  with_element_type(input, [&]<class From>(From) {
    with_element_type(output, [&]<class To>(To) {
      const From* x = launch.in<From>(Slice::kX);
      const To* addend = launch.in<To>(Slice::kAddend);
      To* y = launch.out<To>(Slice::kY);
      parallel_rows(input.shape()[0] * blocks, min(written, kBlockElements), [=](int64_t block) {
        const int64_t at = block / blocks * layout.y_size;
        const int64_t source = block / blocks * layout.x_size + layout.shift;
        const auto write = [&](int64_t first, int64_t last, bool covered) {
          for_each_pack(0, last - first, [&](auto pack) {
            const Vec value = covered ? pack.load(x + (source + first)) * op.factor : Vec{};
            pack.store(y + at + first, addend != nullptr ? value + pack.load(addend + at + first) : value);
          });
        };
        const int64_t begin = layout.begin + block % blocks * kBlockElements;
        const int64_t end = min(begin + kBlockElements, layout.end);
        const int64_t covered_begin = min(max(-layout.shift, begin), end);
        const int64_t covered_end = min(max(layout.x_size - layout.shift, covered_begin), end);
        write(begin, covered_begin, false);
        write(covered_begin, covered_end, true);
        write(covered_end, end, false);
      });
    });
  });
}

}  // namespace lockstep::cpu
