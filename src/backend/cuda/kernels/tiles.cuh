#pragma once

#include "backend/cuda/kernels/threads.cuh"

/// Products of 64 x 64 tiles in f32. The block's threads form a square, and each holds a 4 x 4 piece of the result.
/// All threads call each function.
namespace lockstep::cuda {

constexpr int kTile = 64;
constexpr int kPiece = 4;
constexpr int kSide = kTile / kPiece;
static_assert(kSide * kSide == kThreads);

using Piece = std::array<Floats<kPiece>, kPiece>;

/// Where this thread's piece starts in the tile. The threads of a row of pieces are half a warp.
inline __device__ int piece_row() { return static_cast<int>(threadIdx.x) / kSide * kPiece; }
inline __device__ int piece_column() { return static_cast<int>(threadIdx.x) % kSide * kPiece; }

/// Calls body(i, j) for each element of a piece.
template <class Body>
__device__ __forceinline__ void for_each_of_piece(const Body& body) {
  unrolled<kPiece>([&](int i) { unrolled<kPiece>([&](int j) { body(i, j); }); });
}

/// Up to 64 rows of a matrix with gaps between its rows, seen from some column on. Beyond its edges it is zero.
template <class T>
struct View {
  __device__ View from_column(int column) const { return {first + column, stride, rows, columns - column, order}; }

  __device__ float operator()(int row, int column) const {
    return row < rows && column < columns ? to_float(*address(row, column)) : 0.0F;
  }

  /// This thread's piece of the tile that starts here.
  __device__ Piece load_piece() const {
    Piece piece;
    for_each_of_piece([&](int i, int j) { piece[i][j] = (*this)(piece_row() + i, piece_column() + j); });
    return piece;
  }

  __device__ void store_piece(const Piece& piece) const {
    for_each_of_piece([&](int i, int j) {
      const int row = piece_row() + i;
      const int column = piece_column() + j;
      if (row < rows && column < columns) store<1>(address(row, column), [&](int) { return piece[i][j]; });
    });
  }

  __device__ T* address(int row, int column) const {
    return first + (order != nullptr ? order[row] : row) * stride + column;
  }

  T* first;
  int64_t stride;
  int rows;
  int columns;
  const std::int32_t* order;  ///< Optional: which row of the matrix each of these is.
};

/// The two operands of a product, in shared memory, each with the summed index first.
class alignas(kPackBytes) TilePair {
 public:
  /// The dot products of 64 rows of `left` with 64 rows of `right`.
  template <class T>
  __device__ Piece dot_rows(const View<T>& left, const View<T>& right) {
    Piece products{};
    for (int first = 0; first < left.columns; first += kTile) {
      const int depth = std::min(left.columns - first, int{kTile});
      for_each_of_tile([&](int row, int column) {
        if (column >= depth) return;
        left_[column][row] = left(row, first + column);
        right_[column][row] = right(row, first + column);
      });
      multiply(piece_row() < left.rows && piece_column() < right.rows ? depth : 0, products);
    }
    return products;
  }

  /// sums += weights x the first 64 rows and columns of `values`.
  template <class T>
  __device__ void add_weighted_rows(const Piece& weights, const View<T>& values, Piece& sums) {
    unrolled<kPiece>([&](int j) {
      const Pack<float, kPiece> column{{weights[0][j], weights[1][j], weights[2][j], weights[3][j]}};
      *reinterpret_cast<Pack<float, kPiece>*>(&left_[piece_column() + j][piece_row()]) = column;
    });
    for_each_of_tile([&](int row, int column) { right_[row][column] = values(row, column); });
    multiply(piece_column() < values.columns ? std::min(values.rows, int{kTile}) : 0, sums);
  }

 private:
  template <class Body>
  static __device__ void for_each_of_tile(const Body& body) {
#pragma unroll 4
    for (int row = static_cast<int>(threadIdx.x) / kTile; row < kTile; row += kThreads / kTile) {
      body(row, static_cast<int>(threadIdx.x) % kTile);
    }
  }

  /// A thread whose piece lies beyond the operands' edges would only add zeros, and passes a `depth` of 0.
  __device__ void multiply(int depth, Piece& sums) const {
    __syncthreads();
#pragma unroll 4
    for (int k = 0; k < depth; ++k) {
      const auto left = load<kPiece>(&left_[k][piece_row()]);
      const auto right = load<kPiece>(&right_[k][piece_column()]);
      for_each_of_piece([&](int i, int j) { sums[i][j] += left[i] * right[j]; });
    }
    __syncthreads();  // The next product overwrites the operands.
  }

  // The extra pack spreads a column over the banks of shared memory.
  std::array<Floats<kTile + kPiece>, kTile> left_;
  std::array<Floats<kTile + kPiece>, kTile> right_;
};

}  // namespace lockstep::cuda
