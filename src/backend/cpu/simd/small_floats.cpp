// What the CPU needs to emulate f16 and fp8. The compiler vectorizes these plain loops.

#include "lockstep/core/small_floats.h"

#include "backend/cpu/simd/loops.h"
#include "backend/cpu/simd/tile_product.h"
#include "lockstep/formulas/fp8.h"

namespace lockstep::cpu {

template <>
void run<kIsa>(const Conversion& /*op*/, const Launch& launch) {
  const Tensor& from = launch.inputs[ops::CopyInto::kSource];
  const Tensor& to = launch.outputs[ops::CopyInto::kNewTarget];
  const auto convert = [&]<class From, class To>(From, To) {
    const auto* source = static_cast<const From*>(from.data);
    auto* target = static_cast<To*>(to.data);
    parallel_blocks(to.elements(), kBlockElements, [=](int64_t begin, int64_t end) {
#pragma omp simd
      for (int64_t at = begin; at < end; ++at) target[at] = from_float<To>(to_float(source[at]));
    });
  };
  if (from.type.dtype == DType::kF32) {
    with_float_type(to.type.dtype, [&](auto type) { convert(float{}, type); });
  } else {
    with_float_type(from.type.dtype, [&](auto type) { convert(type, float{}); });
  }
}

template <>
void run<kIsa>(const ops::Peak& /*op*/, const Launch& launch) {
  const Tensor& input = launch.inputs[ops::Peak::kX];
  const int64_t elements = input.elements();
  auto* of_block = launch.scratch<float>();
  with_element_type(input, [&]<class T>(T) {
    const T* x = launch.in<T>(ops::Peak::kX);
    parallel_blocks(elements, kBlockElements, [=](int64_t begin, int64_t end) {
      Vec peaks{};
      for_each_pack(begin, end, [&](auto pack) { peaks = max(max(pack.load(x), -pack.load(x)), peaks); });
      of_block[begin / kBlockElements] = max_lanes(peaks);
    });
  });
  float peak = 0;
  for (int64_t block = 0; block < ceil_div(elements, kBlockElements); ++block) peak = max(of_block[block], peak);
  *launch.out<float>(ops::Peak::kLargest) = peak;
}

// The results are in f32 here, and the conversions that follow round them.
template <>
void run<kIsa>(const ops::ToFp8& op, const Launch& launch) {
  using Self = ops::ToFp8;
  const int64_t rows = launch.inputs[Self::kX].shape().rows();
  const int64_t width = launch.inputs[Self::kX].shape().back();
  const float scale = formulas::fp8_scale(*launch.in<float>(Self::kLargest), op.dtype);
  *launch.out<float>(Self::kScale) = scale;
  const auto* x = launch.in<float>(Self::kX);
  auto* plain = launch.out<float>(Self::kPlain);
  auto* transposed = launch.out<float>(Self::kTransposed);
  const float factor = 1 / scale;
  constexpr int64_t kSide = Self::kMultiple;
  parallel_blocks(rows, kSide, [=](int64_t top, int64_t /*end*/) {
    std::array<float, kSide * kSide> square{};
    for (int64_t left = 0; left < width; left += kSide) {
      for (int64_t row = 0; row < kSide; ++row) {
        const int64_t first = (top + row) * width + left;
        for_each_pack(0, kSide, [&](auto pack) {
          const Vec value = pack.load(x + first) * factor;
          pack.store(&square[row * kSide], value);
          if (plain != nullptr) pack.store(plain + first, value);
        });
      }
      if (transposed != nullptr)
        transpose({transposed + left * rows + top, rows}, {square.data(), kSide}, kSide, kSide);
    }
  });
}

}  // namespace lockstep::cpu
