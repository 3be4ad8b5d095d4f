#include "backend/cuda/kernels/columns.cuh"
#include "backend/cuda/kernels/peak.cuh"
#include "lockstep/formulas/activation.h"

namespace lockstep::cuda {

using ops::Accumulate, ops::Add, ops::Fill, ops::Gelu, ops::GeluGrad, ops::NormalizeImages, ops::ReluGrad, ops::SoftCap,
    ops::SoftCapGrad, ops::SquaredRelu, ops::SquaredReluGrad, ops::SwiGlu, ops::SwiGluGrad;

namespace {

template <int N>
KERNEL fill(int64_t elements, float value, float* y) {
  const Stride packs = packs_of_thread<N>(elements);
  for (int64_t at = packs.first; at < packs.end; at += packs.stride) store<N>(y + at, [&](int) { return value; });
}

/// y = formula(left, right). An operand that is left out counts as 0.
template <class T, int N, class Formula>
__device__ void map(int64_t elements, const T* left, const T* right, T* y, Formula formula) {
  in_batches<kBatch>(
      packs_of_thread<N>(elements),
      [&](int64_t at) {
        return std::array{load<N>(left + at), load_or_zero<N>(right, at)};
      },
      [&](int64_t at, const auto& operands) {
        store<N>(y + at, [&](int i) { return formula(operands[0][i], operands[1][i]); });
      });
}

template <class T, int N>
KERNEL add(int64_t elements, const T* left, const T* right, T* y) {
  map<T, N>(elements, left, right, y, Plus{});
}

template <int N>
KERNEL accumulate(int64_t elements, const float* term, const std::int32_t* restart, float* total) {
  const bool keep = restart == nullptr || *restart == 0;
  if (term != nullptr) return map<float, N>(elements, term, keep ? total : nullptr, total, Plus{});
  const Stride packs = packs_of_thread<N>(keep ? 0 : elements);
  for (int64_t at = packs.first; at < packs.end; at += packs.stride) store_zeros<N>(total + at);
}

template <class T, int N, bool kExact>
KERNEL gelu(int64_t elements, const T* x, T* y, float* peak) {
  PeakOfThread own;
  map<T, N>(elements, x, nullptr, y, [&](float value, float /*none*/) {
    return own.note(kExact ? formulas::exact_gelu<Math>(value) : formulas::gelu<Math>(value));
  });
  own.publish(peak);
}

/// `partials` is null unless the columns' sums are wanted.
template <class T, int N, bool kExact>
KERNEL gelu_grad(Columns columns, const T* dy, const T* x, T* dx, float* partials, float* peak) {
  const int64_t column = columns.column_of_thread<N>();
  const auto at = [&](int64_t row) { return row * columns.width + column; };
  Floats<N> sums{};
  PeakOfThread own;
  in_batches<kBatch>(
      columns.rows_of_thread(0, column < columns.width ? columns.rows : 0),
      [&](int64_t row) {
        return std::array{load<N>(dy + at(row)), load<N>(x + at(row))};
      },
      [&](int64_t row, const auto& operands) {
        store<N>(dx + at(row), [&](int i) {
          const float value = operands[1][i];
          const float gradient =
              operands[0][i] * (kExact ? formulas::exact_gelu_slope<Math>(value) : formulas::gelu_slope<Math>(value));
          sums[i] += gradient;
          return own.note(gradient);
        });
      });
  own.publish(peak);
  if (partials != nullptr) leave_partial_sums<N>(columns, 0, sums, partials);
}

template <class T, int N>
KERNEL squared_relu(int64_t elements, const T* x, T* y) {
  map<T, N>(elements, x, nullptr, y,
            [](float value, float /*none*/) { return formulas::relu(value) * formulas::relu(value); });
}

template <class T, int N>
KERNEL squared_relu_grad(int64_t elements, const T* dy, const T* x, T* dx) {
  map<T, N>(elements, dy, x, dx, [](float gradient, float value) { return gradient * 2 * formulas::relu(value); });
}

template <class T, int N>
KERNEL soft_cap(int64_t elements, float cap, const T* x, T* y) {
  map<T, N>(elements, x, nullptr, y, [=](float value, float /*none*/) { return formulas::soft_cap<Math>(value, cap); });
}

template <class T, int N>
KERNEL soft_cap_grad(int64_t elements, float cap, const T* dy, const T* x, T* dx) {
  map<T, N>(elements, dy, x, dx,
            [=](float gradient, float value) { return gradient * formulas::soft_cap_slope<Math>(value, cap); });
}

/// Where the gate for element `at` of y lies in x. Its value is `width` further on.
__device__ int64_t gate_of(int64_t at, int64_t width) { return at + at / width * width; }

template <class T, int N>
KERNEL swiglu(bool with_gelu, int64_t elements, int64_t width, const T* x, T* y, float* peak) {
  PeakOfThread own;
  in_batches<kBatch>(
      packs_of_thread<N>(elements),
      [&](int64_t at) {
        const T* gate = x + gate_of(at, width);
        return std::array{load<N>(gate), load<N>(gate + width)};
      },
      [&](int64_t at, const auto& halves) {
        store<N>(y + at,
                 [&](int i) { return own.note(formulas::silu_or_gelu<Math>(halves[0][i], with_gelu) * halves[1][i]); });
      });
  own.publish(peak);
}

template <class T, int N>
KERNEL swiglu_grad(bool with_gelu, int64_t elements, int64_t width, const T* dy, const T* x, T* dx, float* peak) {
  PeakOfThread own;
  const Stride packs = packs_of_thread<N>(elements);
  for (int64_t at = packs.first; at < packs.end; at += packs.stride) {
    const int64_t first = gate_of(at, width);
    const auto gradient = load<N>(dy + at);
    const auto gate = load<N>(x + first);
    const auto value = load<N>(x + first + width);
    store<N>(dx + first, [&](int i) {
      return own.note(gradient[i] * value[i] * formulas::silu_or_gelu_slope<Math>(gate[i], with_gelu));
    });
    store<N>(dx + first + width,
             [&](int i) { return own.note(gradient[i] * formulas::silu_or_gelu<Math>(gate[i], with_gelu)); });
  }
  own.publish(peak);
}

template <class T, int N>
KERNEL relu_grad(int64_t elements, const T* dy, const T* y, T* dx) {
  map<T, N>(elements, dy, y, dx, [](float gradient, float value) { return value > 0 ? gradient : 0.0F; });
}

struct ChannelFactors {
  Floats<NormalizeImages::kMaxChannels> scale;
  Floats<NormalizeImages::kMaxChannels> shift;
};

template <class T, int N>
KERNEL normalize_images(ChannelFactors factors, int64_t elements, int channels, const std::uint8_t* images, T* y) {
  // Registers cannot be indexed by a channel that is only known at run time.
  __shared__ Floats<NormalizeImages::kMaxChannels> scale;
  __shared__ Floats<NormalizeImages::kMaxChannels> shift;
  if (threadIdx.x == 0) {
    scale = factors.scale;
    shift = factors.shift;
  }
  __syncthreads();

  in_batches<kBatch>(
      packs_of_thread<N>(elements), [&](int64_t at) { return load<N>(images + at); },
      [&](int64_t at, const Pack<std::uint8_t, N>& bytes) {
        Floats<N> values;
        int channel = static_cast<int>(at % channels);
        unrolled<N>([&](int i) {
          values[i] = bytes[i] * scale[channel] + shift[channel];
          channel = channel + 1 < channels ? channel + 1 : 0;
        });
        store<N>(y + at, [&](int i) { return values[i]; });
      });
}

}  // namespace

template <>
void enqueue(const Fill& op, const Launch& launch, cudaStream_t stream) {
  const int64_t elements = op.shape.elements();
  with_packs_of<float>(elements, [&]<int N>(Packing<float, N>) {
    start(fill<N>, grid_for_packs(elements / N), stream, elements, op.value, launch.out<float>(Fill::kY));
  });
}

template <>
void enqueue(const Add& /*op*/, const Launch& launch, cudaStream_t stream) {
  const Tensor& y = launch.outputs[Add::kY];
  with_packs(y, y.elements(), [&]<class T, int N>(Packing<T, N>) {
    start(add<T, N>, grid_for_packs(y.elements() / N), stream, y.elements(), launch.in<T>(Add::kLeft),
          launch.in<T>(Add::kRight), launch.out<T>(Add::kY));
  });
}

template <>
void enqueue(const Accumulate& /*op*/, const Launch& launch, cudaStream_t stream) {
  const int64_t elements = launch.inputs[Accumulate::kTotal].elements();
  with_packs_of<float>(elements, [&]<int N>(Packing<float, N>) {
    start(accumulate<N>, grid_for_packs(elements / N), stream, elements, launch.in<float>(Accumulate::kTerm),
          launch.in<std::int32_t>(Accumulate::kRestart), launch.out<float>(Accumulate::kNewTotal));
  });
}

template <>
void enqueue(const Gelu& op, const Launch& launch, cudaStream_t stream) {
  const Tensor& x = launch.inputs[Gelu::kX];
  with_packs(x, x.elements(), [&]<class T, int N>(Packing<T, N>) {
    start(op.exact ? gelu<T, N, true> : gelu<T, N, false>, grid_for_packs(x.elements() / N), stream, x.elements(),
          launch.in<T>(Gelu::kX), launch.out<T>(Gelu::kY), cleared_peak(launch, Gelu::kPeak, stream));
  });
}

template <>
void enqueue(const GeluGrad& op, const Launch& launch, cudaStream_t stream) {
  const Tensor& x = launch.inputs[GeluGrad::kX];
  float* partials = op.sums_columns ? launch.scratch<float>() : nullptr;
  with_packs(x, x.shape().back(), [&]<class T, int N>(Packing<T, N>) {
    const Columns columns(x.shape(), N, op.sums_columns ? kColumnBlocks : kApplyBlocks);
    start(op.exact ? gelu_grad<T, N, true> : gelu_grad<T, N, false>, columns.grid(), stream, columns,
          launch.in<T>(GeluGrad::kDy), launch.in<T>(GeluGrad::kX), launch.out<T>(GeluGrad::kDx), partials,
          cleared_peak(launch, GeluGrad::kPeak, stream));
    if (op.sums_columns) finish_column_sums(columns, partials, {launch.out<float>(GeluGrad::kSums)}, stream);
  });
}

template <>
void enqueue(const SquaredRelu& /*op*/, const Launch& launch, cudaStream_t stream) {
  const Tensor& x = launch.inputs[SquaredRelu::kX];
  with_packs(x, x.elements(), [&]<class T, int N>(Packing<T, N>) {
    start(squared_relu<T, N>, grid_for_packs(x.elements() / N), stream, x.elements(), launch.in<T>(SquaredRelu::kX),
          launch.out<T>(SquaredRelu::kY));
  });
}

template <>
void enqueue(const SquaredReluGrad& /*op*/, const Launch& launch, cudaStream_t stream) {
  const Tensor& x = launch.inputs[SquaredReluGrad::kX];
  with_packs(x, x.elements(), [&]<class T, int N>(Packing<T, N>) {
    start(squared_relu_grad<T, N>, grid_for_packs(x.elements() / N), stream, x.elements(),
          launch.in<T>(SquaredReluGrad::kDy), launch.in<T>(SquaredReluGrad::kX), launch.out<T>(SquaredReluGrad::kDx));
  });
}

template <>
void enqueue(const SoftCap& op, const Launch& launch, cudaStream_t stream) {
  const Tensor& x = launch.inputs[SoftCap::kX];
  with_packs(x, x.elements(), [&]<class T, int N>(Packing<T, N>) {
    start(soft_cap<T, N>, grid_for_packs(x.elements() / N), stream, x.elements(), op.cap, launch.in<T>(SoftCap::kX),
          launch.out<T>(SoftCap::kY));
  });
}

template <>
void enqueue(const SoftCapGrad& op, const Launch& launch, cudaStream_t stream) {
  const Tensor& x = launch.inputs[SoftCapGrad::kX];
  with_packs(x, x.elements(), [&]<class T, int N>(Packing<T, N>) {
    start(soft_cap_grad<T, N>, grid_for_packs(x.elements() / N), stream, x.elements(), op.cap,
          launch.in<T>(SoftCapGrad::kDy), launch.in<T>(SoftCapGrad::kX), launch.out<T>(SoftCapGrad::kDx));
  });
}

template <>
void enqueue(const SwiGlu& op, const Launch& launch, cudaStream_t stream) {
  const Tensor& y = launch.outputs[SwiGlu::kY];
  with_packs(y, y.shape().back(), [&]<class T, int N>(Packing<T, N>) {
    start(swiglu<T, N>, grid_for_packs(y.elements() / N), stream, op.with_gelu, y.elements(), y.shape().back(),
          launch.in<T>(SwiGlu::kX), launch.out<T>(SwiGlu::kY), cleared_peak(launch, SwiGlu::kPeak, stream));
  });
}

template <>
void enqueue(const SwiGluGrad& op, const Launch& launch, cudaStream_t stream) {
  const Tensor& dy = launch.inputs[SwiGluGrad::kDy];
  with_packs(dy, dy.shape().back(), [&]<class T, int N>(Packing<T, N>) {
    start(swiglu_grad<T, N>, grid_for_packs(dy.elements() / N), stream, op.with_gelu, dy.elements(), dy.shape().back(),
          launch.in<T>(SwiGluGrad::kDy), launch.in<T>(SwiGluGrad::kX), launch.out<T>(SwiGluGrad::kDx),
          cleared_peak(launch, SwiGluGrad::kPeak, stream));
  });
}

template <>
void enqueue(const ReluGrad& /*op*/, const Launch& launch, cudaStream_t stream) {
  const Tensor& y = launch.inputs[ReluGrad::kY];
  with_packs(y, y.elements(), [&]<class T, int N>(Packing<T, N>) {
    start(relu_grad<T, N>, grid_for_packs(y.elements() / N), stream, y.elements(), launch.in<T>(ReluGrad::kDy),
          launch.in<T>(ReluGrad::kY), launch.out<T>(ReluGrad::kDx));
  });
}

template <>
void enqueue(const NormalizeImages& op, const Launch& launch, cudaStream_t stream) {
  const Tensor& y = launch.outputs[NormalizeImages::kY];
  ChannelFactors factors{};
  for (int channel = 0; channel < y.shape().back(); ++channel) {
    factors.scale[channel] = 1 / (255 * op.deviation[channel]);
    factors.shift[channel] = -op.mean[channel] / op.deviation[channel];
  }
  with_packs(y, y.elements(), [&]<class T, int N>(Packing<T, N>) {
    start(normalize_images<T, N>, grid_for_packs(y.elements() / N), stream, factors, y.elements(),
          static_cast<int>(y.shape().back()), launch.in<std::uint8_t>(NormalizeImages::kImages),
          launch.out<T>(NormalizeImages::kY));
  });
}

}  // namespace lockstep::cuda
