#include "backend/cpu/simd/loops.h"

namespace lockstep::cpu {

template <>
void run<kIsa>(const ops::SpaceToDepth& op, const Launch& launch) {
  using Self = ops::SpaceToDepth;
  const ops::SquareSource source(op, launch.inputs[Self::kX].shape());
  const auto height = static_cast<int>(op.shape[1]);
  const auto width = static_cast<int>(op.shape[2]);
  const auto depth = static_cast<int>(op.shape[3]);
  with_element_type(launch.inputs[Self::kX], [&]<class T>(T) {
    const T* x = launch.in<T>(Self::kX);
    T* y = launch.out<T>(Self::kY);
    parallel_rows(op.shape[0] * height, int64_t{width} * depth, [=](int64_t line) {
      for (int at = 0; at < width * depth; ++at) {
        const int64_t place = source(line / height, static_cast<int>(line % height), at / depth, at % depth);
        y[line * width * depth + at] = place >= 0 ? x[place] : T{};
      }
    });
  });
}

template <>
void run<kIsa>(const ops::NormPool& op, const Launch& launch) {
  using Self = ops::NormPool;
  const Shape& input = launch.inputs[Self::kX].shape();
  const Shape& output = launch.outputs[Self::kY].shape();
  const int64_t channels = input[3];
  const ops::Window window = op.window;
  const auto* mean = launch.in<float>(Self::kStatistics);
  with_element_type(launch.inputs[Self::kX], [&]<class T>(T) {
    parallel_rows(output.rows(), channels, [&](int64_t pixel) {
      const int64_t sample = pixel / output[2] / output[1];
      const int64_t top = pixel / output[2] % output[1] * window.stride - window.padding;
      const int64_t left = pixel % output[2] * window.stride - window.padding;
      const bool is_real = sample < *launch.in<std::int32_t>(Self::kRealRows);
      for_each_pack(0, channels, [&](auto pack) {
        const Vec scale = pack.load(launch.in<float>(Self::kGain)) * pack.load(mean + channels);
        Vec best = broadcast(is_real ? -__builtin_inff() : 0);
        Vec winner{};
        Vec winning_x{};
        for (int64_t row = max<int64_t>(top, 0); is_real && row < min(top + window.size, input[1]); ++row) {
          for (int64_t column = max<int64_t>(left, 0); column < min(left + window.size, input[2]); ++column) {
            const Vec x =
                pack.load(launch.in<T>(Self::kX) + ((sample * input[1] + row) * input[2] + column) * channels);
            const Vec value = (x - pack.load(mean)) * scale + pack.load(launch.in<float>(Self::kBias));
            const auto wins = !(value <= best);  // Also for a NaN.
            best = wins ? value : best;
            winner = wins ? broadcast(static_cast<float>((row - top) * window.size + column - left)) : winner;
            winning_x = wins ? x : winning_x;
          }
        }
        pack.store(launch.out<T>(Self::kY) + pixel * channels, best < 0.0F ? Vec{} : best);
        pack.store(launch.out<std::uint8_t>(Self::kWinners) + pixel * channels, winner);
        pack.store(launch.out<T>(Self::kWinningX) + pixel * channels, winning_x);
      });
    });
  });
}

}  // namespace lockstep::cpu
