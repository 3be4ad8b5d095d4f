#include "backend/cpu/simd/dropout_mask.h"
#include "backend/cpu/simd/loops.h"
#include "lockstep/formulas/activation.h"

namespace lockstep::cpu {

using ops::Accumulate, ops::Add, ops::Dropout, ops::Fill, ops::Gelu, ops::GeluGrad, ops::NormalizeImages, ops::ReluGrad,
    ops::SoftCap, ops::SoftCapGrad, ops::SquaredRelu, ops::SquaredReluGrad, ops::SwiGlu, ops::SwiGluGrad;

namespace {

/// y = function(x), for an op with those two slots.
template <class Self, class Function>
void apply_function(const Launch& launch, Function function) {
  with_element_type(launch.inputs[Self::kX], [&]<class T>(T) {
    const T* x = launch.in<T>(Self::kX);
    T* y = launch.out<T>(Self::kY);
    parallel_packs(launch.inputs[Self::kX].elements(), [=](auto pack) { pack.store(y, function(pack.load(x))); });
  });
}

/// dx = dy * slope(x), for an op with those three slots.
template <class Self, class Slope>
void apply_slope(const Launch& launch, Slope slope) {
  with_element_type(launch.inputs[Self::kX], [&]<class T>(T) {
    const T* dy = launch.in<T>(Self::kDy);
    const T* x = launch.in<T>(Self::kX);
    T* dx = launch.out<T>(Self::kDx);
    parallel_packs(launch.inputs[Self::kX].elements(),
                   [=](auto pack) { pack.store(dx, pack.load(dy) * slope(pack.load(x))); });
  });
}

}  // namespace

template <>
void run<kIsa>(const Fill& op, const Launch& launch) {
  auto* y = launch.out<float>(Fill::kY);
  // This also preserves a NaN's bits.
  const Vec value = __builtin_bit_cast(Vec, Bits{} + __builtin_bit_cast(std::uint32_t, op.value));
  parallel_packs(op.shape.elements(), [=](auto pack) { pack.store(y, value); });
}

template <>
void run<kIsa>(const Add& /*op*/, const Launch& launch) {
  with_element_type(launch.outputs[Add::kY], [&]<class T>(T) {
    const T* left = launch.in<T>(Add::kLeft);
    const T* right = launch.in<T>(Add::kRight);
    T* y = launch.out<T>(Add::kY);
    parallel_packs(launch.outputs[Add::kY].elements(),
                   [=](auto pack) { pack.store(y, pack.load(left) + pack.load(right)); });
  });
}

template <>
void run<kIsa>(const Accumulate& /*op*/, const Launch& launch) {
  const auto* term = launch.in<float>(Accumulate::kTerm);
  const auto* restart = launch.in<std::int32_t>(Accumulate::kRestart);
  auto* total = launch.out<float>(Accumulate::kNewTotal);
  const bool keep = restart == nullptr || *restart == 0;
  if (term == nullptr) return parallel_zero(total, keep ? 0 : launch.inputs[Accumulate::kTotal].elements());
  parallel_packs(launch.inputs[Accumulate::kTerm].elements(),
                 [=](auto pack) { pack.store(total, keep ? pack.load(total) + pack.load(term) : pack.load(term)); });
}

template <>
void run<kIsa>(const Gelu& op, const Launch& launch) {
  apply_function<Gelu>(launch,
                       [=](Vec x) { return op.exact ? formulas::exact_gelu<Math>(x) : formulas::gelu<Math>(x); });
}

template <>
void run<kIsa>(const GeluGrad& op, const Launch& launch) {
  apply_slope<GeluGrad>(
      launch, [=](Vec x) { return op.exact ? formulas::exact_gelu_slope<Math>(x) : formulas::gelu_slope<Math>(x); });
}

template <>
void run<kIsa>(const SquaredRelu& /*op*/, const Launch& launch) {
  apply_function<SquaredRelu>(launch, [](Vec x) { return formulas::relu(x) * formulas::relu(x); });
}

template <>
void run<kIsa>(const SquaredReluGrad& /*op*/, const Launch& launch) {
  apply_slope<SquaredReluGrad>(launch, [](Vec x) { return 2.0F * formulas::relu(x); });
}

template <>
void run<kIsa>(const SoftCap& op, const Launch& launch) {
  apply_function<SoftCap>(launch, [=](Vec x) { return formulas::soft_cap<Math>(x, op.cap); });
}

template <>
void run<kIsa>(const SoftCapGrad& op, const Launch& launch) {
  apply_slope<SoftCapGrad>(launch, [=](Vec x) { return formulas::soft_cap_slope<Math>(x, op.cap); });
}

template <>
void run<kIsa>(const SwiGlu& op, const Launch& launch) {
  const Tensor& output = launch.outputs[SwiGlu::kY];
  const int64_t width = output.shape().back();
  with_element_type(output, [&]<class T>(T) {
    const T* x = launch.in<T>(SwiGlu::kX);
    T* y = launch.out<T>(SwiGlu::kY);
    parallel_rows(output.shape().rows(), width, [=](int64_t row) {
      const T* gates = x + 2 * row * width;
      for_each_pack(0, width, [&](auto pack) {
        pack.store(y + row * width,
                   formulas::silu_or_gelu<Math>(pack.load(gates), op.with_gelu) * pack.load(gates + width));
      });
    });
  });
}

template <>
void run<kIsa>(const SwiGluGrad& op, const Launch& launch) {
  const Tensor& gradients = launch.inputs[SwiGluGrad::kDy];
  const int64_t width = gradients.shape().back();
  with_element_type(gradients, [&]<class T>(T) {
    const T* dy = launch.in<T>(SwiGluGrad::kDy);
    const T* x = launch.in<T>(SwiGluGrad::kX);
    T* dx = launch.out<T>(SwiGluGrad::kDx);
    parallel_rows(gradients.shape().rows(), width, [=](int64_t row) {
      const int64_t at = 2 * row * width;
      for_each_pack(0, width, [&](auto pack) {
        const Vec gradient = pack.load(dy + row * width);
        const Vec gate = pack.load(x + at);
        const Vec value = pack.load(x + at + width);
        pack.store(dx + at, gradient * value * formulas::silu_or_gelu_slope<Math>(gate, op.with_gelu));
        pack.store(dx + at + width, gradient * formulas::silu_or_gelu<Math>(gate, op.with_gelu));
      });
    });
  });
}

template <>
void run<kIsa>(const ReluGrad& /*op*/, const Launch& launch) {
  with_element_type(launch.inputs[ReluGrad::kY], [&]<class T>(T) {
    const T* dy = launch.in<T>(ReluGrad::kDy);
    const T* y = launch.in<T>(ReluGrad::kY);
    T* dx = launch.out<T>(ReluGrad::kDx);
    parallel_packs(launch.inputs[ReluGrad::kY].elements(),
                   [=](auto pack) { pack.store(dx, pack.load(y) > 0.0F ? pack.load(dy) : Vec{}); });
  });
}

template <>
void run<kIsa>(const Dropout& op, const Launch& launch) {
  constexpr int64_t kPiece = 512;
  const Tensor& input = launch.inputs[Dropout::kX];
  const int64_t samples = input.shape()[0];
  const int64_t sample_size = input.elements() / samples;
  const int64_t pieces = ceil_div(sample_size, kPiece);
  const auto* positions = launch.in<int64_t>(Dropout::kPositions);

  with_element_type(input, [&]<class T>(T) {
    const T* x = launch.in<T>(Dropout::kX);
    const T* addend = launch.in<T>(Dropout::kAddend);
    T* y = launch.out<T>(Dropout::kY);
    parallel_rows(samples * pieces, kPiece, [=](int64_t piece) {
      const int64_t sample = piece / pieces;
      const int64_t first = piece % pieces * kPiece;
      const int64_t at = sample * sample_size + first;
      const DropoutMask<kPiece> mask(op.random, op.rate, positions[sample], op.first + first);
      for_each_pack(0, min(kPiece, sample_size - first), [&](auto pack) {
        const Vec kept = pack.load(x + at) * mask.factors(pack.first);
        pack.store(y + at, addend != nullptr ? kept + pack.load(addend + at) : kept);
      });
    });
  });
}

template <>
void run<kIsa>(const NormalizeImages& op, const Launch& launch) {
  // The channels' factors repeat after `period` elements, a whole number of packs.
  const Tensor& input = launch.inputs[NormalizeImages::kImages];
  const int64_t channels = input.shape().back();
  const int64_t period = channels * kLanes;
  std::array<float, NormalizeImages::kMaxChannels * kLanes> scale{};
  std::array<float, NormalizeImages::kMaxChannels * kLanes> shift{};
  for (int64_t element = 0; element < period; ++element) {
    scale[element] = 1 / (255 * op.deviation[element % channels]);
    shift[element] = -op.mean[element % channels] / op.deviation[element % channels];
  }

  const auto* images = launch.in<std::uint8_t>(NormalizeImages::kImages);
  with_element_type(launch.outputs[NormalizeImages::kY], [&]<class T>(T) {
    T* y = launch.out<T>(NormalizeImages::kY);
    parallel_rows(ceil_div(input.elements(), period), period, [&](int64_t row) {
      const int64_t at = row * period;
      for_each_pack(0, min(period, input.elements() - at), [&](auto pack) {
        pack.store(y + at, pack.load(images + at) * pack.load(scale.data()) + pack.load(shift.data()));
      });
    });
  });
}

template <>
void run<kIsa>(const ops::ScaleSamples& op, const Launch& launch) {
  using Self = ops::ScaleSamples;
  const Tensor& input = launch.inputs[Self::kX];
  const int64_t sample_size = input.elements() / input.shape()[0];
  const auto* factors = launch.in<float>(Self::kFactors);
  const bool relu = op.relu;
  with_element_type(input, [&]<class T>(T) {
    const T* x = launch.in<T>(Self::kX);
    const T* residual = launch.in<T>(Self::kResidual);
    T* y = launch.out<T>(Self::kY);
    parallel_rows(input.shape()[0], sample_size, [=](int64_t sample) {
      for_each_pack(sample * sample_size, (sample + 1) * sample_size, [&](auto pack) {
        const Vec sum = pack.load(x) * factors[sample] + (residual != nullptr ? pack.load(residual) : Vec{});
        pack.store(y, relu ? (sum < 0 ? Vec{} : sum) : sum);
      });
    });
  });
}

}  // namespace lockstep::cpu
