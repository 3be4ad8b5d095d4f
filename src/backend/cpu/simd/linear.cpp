#include "backend/cpu/simd/loops.h"

namespace lockstep::cpu {

template <>
void run<kIsa>(const ops::ColumnSum& /*op*/, const Launch& launch) {
  const Tensor& input = launch.inputs[ops::ColumnSum::kX];
  const int64_t width = input.shape().back();
  auto* sums = launch.out<float>(ops::ColumnSum::kSum);
  with_element_type(input, [&]<class T>(T) {
    const T* x = launch.in<T>(ops::ColumnSum::kX);
    sum_columns(
        input.shape(), input.shape().rows(), launch.workspace,
        [=](auto pack, int64_t row) { return TwoVecs{pack.load(x + row * width)}; },
        [=](int64_t column, double sum, double /*unused*/) { sums[column] = static_cast<float>(sum); });
  });
}

}  // namespace lockstep::cpu
