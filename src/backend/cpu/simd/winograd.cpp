// The transforms of Winograd's convolution. Each takes a square X to L X L', for a small constant matrix L.

#include "backend/cpu/simd/loops.h"

namespace lockstep::cpu {
namespace {

constexpr int kSmall = WinogradTransform::kForwardTile + 2;
constexpr int kLarge = WinogradTransform::kBackwardTile + 2;

template <class T, int rows, int columns>
using Grid = std::array<std::array<T, columns>, rows>;

/// Where the polynomials are evaluated; the last point is infinity. The large tile's round several times less than 0, 1
/// and 2.
template <int kSide>
constexpr std::array<double, kSide - 1> kFinitePoints{0, 0.625, -0.625, 1.5, -1.5};
template <>
constexpr std::array<double, kSmall - 1> kFinitePoints<kSmall>{0, 1, -1};

/// Row i has the powers of point i, in rising or falling order. `weighted` divides by its distances from the others.
template <int kSide, int columns>
constexpr Grid<float, kSide, columns> powers(bool weighted, bool falling = false) {
  Grid<float, kSide, columns> matrix{};
  for (int point = 0; point < kSide - 1; ++point) {
    double value = 1;
    for (int other = 0; weighted && other < kSide - 1; ++other) {
      if (other != point) value /= kFinitePoints<kSide>[point] - kFinitePoints<kSide>[other];
    }
    for (int power = 0; power < columns; ++power, value *= kFinitePoints<kSide>[point]) {
      matrix[point][falling ? columns - 1 - power : power] = static_cast<float>(value);
    }
  }
  matrix[kSide - 1][falling ? 0 : columns - 1] = 1;
  return matrix;
}

/// Row i has the coefficients of the polynomial that is zero at all finite points but i.
template <int kSide>
constexpr Grid<float, kSide, kSide> vanishing_polynomials() {
  Grid<float, kSide, kSide> matrix{};
  for (int point = 0; point < kSide; ++point) {
    matrix[point][0] = 1;
    for (int root = 0; root < kSide - 1; ++root) {
      for (int power = kSide - 1; root != point && power >= 0; --power) {
        matrix[point][power] = static_cast<float>((power > 0 ? matrix[point][power - 1] : 0) -
                                                  kFinitePoints<kSide>[root] * matrix[point][power]);
      }
    }
  }
  return matrix;
}

template <int kSide, int columns>
constexpr Grid<float, columns, kSide> transposed(const Grid<float, kSide, columns>& matrix) {
  Grid<float, columns, kSide> result{};
  for (int row = 0; row < kSide; ++row) {
    for (int column = 0; column < columns; ++column) result[column][row] = matrix[row][column];
  }
  return result;
}

template <int kSide>
constexpr auto kInputMatrix = vanishing_polynomials<kSide>();
template <int kSide>
constexpr auto kFilterMatrix = powers<kSide, 3>(/*weighted=*/true);
template <int kSide>
constexpr auto kOutputMatrix = transposed<kSide, kSide - 2>(powers<kSide, kSide - 2>(/*weighted=*/false));
constexpr auto kFlippedFilterMatrix = powers<kLarge, 3>(/*weighted=*/true, /*falling=*/true);
constexpr auto kOutputGradientMatrix = powers<kLarge, kLarge - 2>(/*weighted=*/false);
constexpr auto kFilterGradientMatrix = transposed<kLarge, 3>(kFilterMatrix<kLarge>);

/// write(row, column, value) gets L X L', where X is read(row, column). All is unrolled, so L's zeros cost nothing.
template <const auto& matrix, class Read, class Write>
KERNEL_FN void sandwich(Read read, Write write) {
  constexpr int kOut = matrix.size();
  constexpr int kIn = matrix[0].size();
  const auto dot = [](int row, const std::array<Vec, kIn>& line) __attribute__((always_inline)) {
    Vec sum = -Vec{};  // Adding to -0 is free.
#pragma GCC unroll 6
    for (int at = 0; at < kIn; ++at) {
      if (matrix[row][at] != 0) sum += matrix[row][at] * line[at];
    }
    return sum;
  };
  Grid<Vec, kOut, kIn> half;  // NOLINT(cppcoreguidelines-pro-type-member-init): all of it is written below.
  for (int row = 0; row < kIn; ++row) {
    std::array<Vec, kIn> line{};
#pragma GCC unroll 6
    for (int column = 0; column < kIn; ++column) line[column] = read(row, column);
#pragma GCC unroll 6
    for (int column = 0; column < kOut; ++column) half[column][row] = dot(column, line);
  }
  for (int column = 0; column < kOut; ++column) {
#pragma GCC unroll 6
    for (int row = 0; row < kOut; ++row) write(row, column, dot(row, half[column]));
  }
}

/// Where a tile lies in its image and in the planes.
template <int kSide>
struct WinogradTile {
  /// The tile's input square starts `margin` pixels above and to the left of its output square.
  WinogradTile(const Shape& images, int64_t tiles, int64_t tile, int64_t margin)
      : height(images[1]), width(images[2]), channels(images[3]), plane(tiles * channels), first(tile * channels) {
    constexpr int kStep = kSide - 2;
    const bool is_one_tile = tiles == images[0];  // As a filter is, though it may be wider than a step.
    const int64_t across = is_one_tile ? 1 : ceil_div(width, kStep);
    const int64_t down = is_one_tile ? 1 : ceil_div(height, kStep);
    top = tile / across % down * kStep - margin;
    left = tile % across * kStep - margin;
    corner = ((tile / across / down * height + top) * width + left) * channels;
  }

  bool has(int row, int column) const {
    return top + row >= 0 && top + row < height && left + column >= 0 && left + column < width;
  }
  int64_t in_image(int row, int column) const { return corner + (row * width + column) * channels; }
  int64_t in_planes(int row, int column) const { return (row * kSide + column) * plane + first; }

  int64_t height;
  int64_t width;
  int64_t channels;
  int64_t plane;
  int64_t first;
  int64_t top = 0;
  int64_t left = 0;
  int64_t corner = 0;
};

/// Calls body(tile, pack) on all threads.
template <int kSide, class Body>
void for_each_winograd_tile(const Tensor& images, const Tensor& planes, int64_t margin, Body body) {
  const int64_t tiles = planes.shape()[1];
  parallel_rows(tiles, planes.shape()[0] * planes.shape()[2], [&](int64_t index) {
    const WinogradTile<kSide> tile(images.shape(), tiles, index, margin);
    for_each_pack(0, tile.channels, [&](auto pack) { body(tile, pack); });
  });
}

template <const auto& matrix>
void to_planes(const Launch& launch, int64_t margin = 0) {
  const auto* images = launch.in<float>(0);
  auto* planes = launch.out<float>(0);
  for_each_winograd_tile<matrix.size()>(launch.inputs[0], launch.outputs[0], margin, [=](auto tile, auto pack) {
    sandwich<matrix>(
        [&](int row, int column) {
          return tile.has(row, column) ? pack.load(images + tile.in_image(row, column)) : Vec{};
        },
        [&](int row, int column, Vec value) { pack.store(planes + tile.in_planes(row, column), value); });
  });
}

template <const auto& matrix>
void from_planes(const Launch& launch) {
  const auto* planes = launch.in<float>(0);
  auto* images = launch.out<float>(0);
  for_each_winograd_tile<matrix[0].size()>(
      launch.outputs[0], launch.inputs[0], /*margin=*/0, [=](auto tile, auto pack) {
        sandwich<matrix>([&](int row, int column) { return pack.load(planes + tile.in_planes(row, column)); },
                         [&](int row, int column, Vec value) {
                           if (tile.has(row, column)) pack.store(images + tile.in_image(row, column), value);
                         });
      });
}

}  // namespace

template <>
void run<kIsa>(const WinogradTransform& op, const Launch& launch) {
  const bool is_small = op.tile + 2 == kSmall;
  switch (op.kind) {
    case WinogradTransform::Kind::kInput:
      return (is_small ? to_planes<kInputMatrix<kSmall>> : to_planes<kInputMatrix<kLarge>>)(launch, /*margin=*/1);
    case WinogradTransform::Kind::kFilter:
      return to_planes<kFilterMatrix<kSmall>>(launch);
    case WinogradTransform::Kind::kFlippedFilter:
      return to_planes<kFlippedFilterMatrix>(launch);
    case WinogradTransform::Kind::kOutputGradient:
      return to_planes<kOutputGradientMatrix>(launch);
    case WinogradTransform::Kind::kToOutput:
      return (is_small ? from_planes<kOutputMatrix<kSmall>> : from_planes<kOutputMatrix<kLarge>>)(launch);
    case WinogradTransform::Kind::kToFilterGradient:
      return from_planes<kFilterGradientMatrix>(launch);
  }
}

}  // namespace lockstep::cpu
