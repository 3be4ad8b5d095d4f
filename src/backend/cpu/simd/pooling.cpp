#include "backend/cpu/simd/loops.h"

namespace lockstep::cpu {

using ops::GlobalAveragePool, ops::GlobalAveragePoolGrad, ops::MaxPool, ops::MaxPoolGrad;

namespace {

struct Interval {
  int64_t begin;
  int64_t end;
};

/// Relates positions along one axis of a pool's input and output.
struct Axis {
  ops::Window window;
  int64_t inputs;
  int64_t outputs;

  /// Where `input` lies in the window of `output`.
  int64_t place(int64_t input, int64_t output) const { return input + window.padding - output * window.stride; }

  Interval inputs_of(int64_t output) const {
    const int64_t first = output * window.stride - window.padding;
    return {max<int64_t>(first, 0), min(first + window.size, inputs)};
  }

  Interval outputs_of(int64_t input) const {
    const int64_t padded = input + window.padding;
    return {ceil_div(max<int64_t>(padded - window.size + 1, 0), window.stride),
            min(padded / window.stride + 1, outputs)};
  }
};

}  // namespace

template <>
void run<kIsa>(const MaxPool& op, const Launch& launch) {
  const Shape& in = launch.inputs[MaxPool::kX].shape();
  const Shape& out = launch.outputs[MaxPool::kY].shape();
  const Axis down{op.window, in[1], out[1]};
  const Axis across{op.window, in[2], out[2]};
  const int64_t channels = in.back();
  auto* winners = launch.out<std::uint8_t>(MaxPool::kWinners);

  with_element_type(launch.inputs[MaxPool::kX], [&]<class T>(T) {
    const T* x = launch.in<T>(MaxPool::kX);
    T* y = launch.out<T>(MaxPool::kY);
    parallel_rows(out[0] * down.outputs, across.outputs * channels, [=](int64_t line) {
      const T* image = x + line / down.outputs * down.inputs * across.inputs * channels;
      const int64_t out_row = line % down.outputs;
      const Interval rows = down.inputs_of(out_row);
      for (int64_t out_column = 0; out_column < across.outputs; ++out_column) {
        const Interval columns = across.inputs_of(out_column);
        const auto place = [&](int64_t row, int64_t column) {
          return broadcast(
              static_cast<float>(down.place(row, out_row) * op.window.size + across.place(column, out_column)));
        };
        for_each_pack(0, channels, [&](auto pack) {
          Vec best = broadcast(-__builtin_inff());
          Vec winner = place(rows.begin, columns.begin);
          for (int64_t row = rows.begin; row < rows.end; ++row) {
            for (int64_t column = columns.begin; column < columns.end; ++column) {
              const Vec value = pack.load(image + (row * across.inputs + column) * channels);
              const Ints wins = (value > best) | (value != value);  // NOLINT(misc-redundant-expression): a NaN.
              winner = wins ? place(row, column) : winner;
              best = wins ? value : best;
            }
          }
          const int64_t at = (line * across.outputs + out_column) * channels;
          pack.store(y + at, best);
          pack.store(winners + at, winner);
        });
      }
    });
  });
}

template <>
void run<kIsa>(const MaxPoolGrad& op, const Launch& launch) {
  const Shape& in = op.input_shape;
  const Shape& out = launch.inputs[MaxPoolGrad::kDy].shape();
  const Axis down{op.window, in[1], out[1]};
  const Axis across{op.window, in[2], out[2]};
  const int64_t channels = in.back();
  const auto* winners = launch.in<std::uint8_t>(MaxPoolGrad::kWinners);

  // Each input pixel gathers from the windows that cover it, so it has one writer.
  with_element_type(launch.inputs[MaxPoolGrad::kDy], [&]<class T>(T) {
    const T* dy = launch.in<T>(MaxPoolGrad::kDy);
    T* dx = launch.out<T>(MaxPoolGrad::kDx);
    parallel_rows(in[0] * down.inputs, across.inputs * channels, [=](int64_t line) {
      const int64_t first_out_line = line / down.inputs * down.outputs;
      const int64_t row = line % down.inputs;
      const Interval out_rows = down.outputs_of(row);
      for (int64_t column = 0; column < across.inputs; ++column) {
        const Interval out_columns = across.outputs_of(column);
        for_each_pack(0, channels, [&](auto pack) {
          Vec sum{};
          for (int64_t out_row = out_rows.begin; out_row < out_rows.end; ++out_row) {
            for (int64_t out_column = out_columns.begin; out_column < out_columns.end; ++out_column) {
              const int64_t at = ((first_out_line + out_row) * across.outputs + out_column) * channels;
              const int64_t place = down.place(row, out_row) * op.window.size + across.place(column, out_column);
              sum += pack.load(winners + at) == static_cast<float>(place) ? pack.load(dy + at) : Vec{};
            }
          }
          pack.store(dx + (line * across.inputs + column) * channels, sum);
        });
      }
    });
  });
}

template <>
void run<kIsa>(const GlobalAveragePool& /*op*/, const Launch& launch) {
  const Tensor& input = launch.inputs[GlobalAveragePool::kX];
  const int64_t pixels = input.shape()[1] * input.shape()[2];
  const int64_t channels = input.shape().back();
  with_element_type(input, [&]<class T>(T) {
    const T* x = launch.in<T>(GlobalAveragePool::kX);
    T* y = launch.out<T>(GlobalAveragePool::kY);
    parallel_rows(input.shape()[0], pixels * channels, [=](int64_t sample) {
      for_each_pack(0, channels, [&](auto pack) {
        Vec sum{};
        for (int64_t pixel = 0; pixel < pixels; ++pixel) sum += pack.load(x + (sample * pixels + pixel) * channels);
        pack.store(y + sample * channels, sum / static_cast<float>(pixels));
      });
    });
  });
}

template <>
void run<kIsa>(const GlobalAveragePoolGrad& op, const Launch& launch) {
  const int64_t pixels = op.input_shape[1] * op.input_shape[2];
  const int64_t channels = op.input_shape.back();
  const float share = 1 / static_cast<float>(pixels);
  with_element_type(launch.inputs[GlobalAveragePoolGrad::kDy], [&]<class T>(T) {
    const T* dy = launch.in<T>(GlobalAveragePoolGrad::kDy);
    T* dx = launch.out<T>(GlobalAveragePoolGrad::kDx);
    parallel_rows(op.input_shape.rows(), channels, [=](int64_t row) {
      const T* gradient = dy + row / pixels * channels;
      for_each_pack(0, channels, [&](auto pack) { pack.store(dx + row * channels, pack.load(gradient) * share); });
    });
  });
}

}  // namespace lockstep::cpu
