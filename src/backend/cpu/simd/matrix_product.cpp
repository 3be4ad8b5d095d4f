// Goto's matrix product. A block of the right factor is packed to stay in the L2 cache, a strip of the left factor
// stays in L1 while it meets all of that block, and a small tile of the result is summed in registers. Each element's
// sum has one order, whatever the number of threads.

#include <omp.h>

#include "backend/cpu/simd/loops.h"
#include "backend/cpu/simd/tile_product.h"

namespace lockstep::cpu {
namespace {

constexpr int64_t kStripRows = MatrixProduct::kStripRows;
constexpr int64_t kPanelVecs = 2;
constexpr int64_t kPanelColumns = kPanelVecs * kLanes;
constexpr int64_t kPrefetchedAhead = 8;
constexpr int64_t kLine = 16;  // The floats of a cache line.
/// The distance between a packed strip's rows. It is no multiple of 4 KiB, so they fall into different cache sets.
constexpr int64_t kStripStride = MatrixProduct::kBlockDepth + kLine;

/// Where a tile of sums goes: result = sums + old + bias. `old` has the result's stride, and either term may be null.
struct Destination {
  KERNEL_FN Destination at(int64_t row, int64_t column) const {
    const int64_t offset = row * stride + column;
    return {result + offset, old != nullptr ? old + offset : nullptr, bias != nullptr ? bias + column : nullptr,
            stride};
  }

  float* result;
  const float* old;
  const float* bias;
  int64_t stride;
};

/// A strip is [depth, kStripRows] if `kByDepth`, and else [kStripRows, kStripStride]. A panel is [depth,
/// kPanelColumns]. `upcoming` is a row of the next strip, not yet packed. It is prefetched among the products, because
/// a burst of prefetches stalls the core.
template <bool kByDepth>
KERNEL_FN void multiply_tile(const float* strip, const float* panel, int64_t depth, const Destination& to,
                             const float* upcoming) {
#pragma GCC unroll 6
  for (int64_t row = 0; row < kStripRows; ++row) {
    __builtin_prefetch(to.result + row * to.stride, 1);
    __builtin_prefetch(to.result + row * to.stride + kPanelColumns - 1, 1);
  }
  std::array<std::array<Vec, kPanelVecs>, kStripRows> sums{};
#pragma GCC unroll 4
  for (int64_t k = 0; k < depth; ++k) {
    __builtin_prefetch(panel + (k + kPrefetchedAhead) * kPanelColumns);
    if constexpr (!kByDepth) __builtin_prefetch(upcoming + k, 0, 2);
    const std::array right{load(panel + k * kPanelColumns), load(panel + k * kPanelColumns + kLanes)};
#pragma GCC unroll 6
    for (int64_t row = 0; row < kStripRows; ++row) {
      const float left = strip[kByDepth ? k * kStripRows + row : row * kStripStride + k];
      sums[row][0] += left * right[0];
      sums[row][1] += left * right[1];
    }
  }
#pragma GCC unroll 6
  for (int64_t row = 0; row < kStripRows; ++row) {
#pragma GCC unroll 2
    for (int64_t vec = 0; vec < kPanelVecs; ++vec) {
      const int64_t at = row * to.stride + vec * kLanes;
      Vec sum = sums[row][vec];
      if (to.old != nullptr) sum += load(to.old + at);
      if (to.bias != nullptr) sum += load(to.bias + vec * kLanes);
      store(to.result + at, sum);
    }
  }
}

/// A block of one of the factors. The summed axis is `depth`, and the other `extent`.
struct FactorBlock {
  const float* first;
  int64_t stride;
  int64_t depth;
  int64_t extent;
};

/// One strip's product with a packed block of `columns`. Only the first `rows` of the strip are real. Each of the first
/// tiles prefetches a row of `next_strip`.
template <bool kByDepth>
void multiply_strip(const float* strip, const float* panels, int64_t depth, int64_t rows, int64_t columns,
                    Destination to, const FactorBlock& next_strip) {
  for (int64_t left = 0; left < columns; left += kPanelColumns) {
    const Destination tile = to.at(0, left);
    const bool is_whole = rows == kStripRows && left + kPanelColumns <= columns;
    std::array<float, kStripRows * kPanelColumns>
        sums;  // NOLINT(cppcoreguidelines-pro-type-member-init): written next.
    multiply_tile<kByDepth>(strip, panels + left * depth, depth,
                            is_whole ? tile : Destination{sums.data(), nullptr, nullptr, kPanelColumns},
                            next_strip.first + min(left / kPanelColumns, kStripRows - 1) * next_strip.stride);
    for (int64_t row = 0; row < rows && !is_whole; ++row) {
      const Destination line = tile.at(row, 0);
      for_each_pack(0, min(kPanelColumns, columns - left), [&](auto pack) {
        Vec sum = pack.load(&sums[row * kPanelColumns]);
        if (line.old != nullptr) sum += pack.load(line.old);
        if (line.bias != nullptr) sum += pack.load(line.bias);
        pack.store(line.result, sum);
      });
    }
  }
}

/// Packs a block that lies as [depth, extent] into pieces [depth, kWidth], with zeros past its extent.
template <int64_t kWidth>
void pack_lines(const FactorBlock& block, float* pieces) {
  constexpr int64_t kLinesAtOnce = 8;
  const int64_t whole = block.extent / kWidth * kWidth;
  for (int64_t top = 0; top < block.depth; top += kLinesAtOnce) {
    const int64_t bottom = min(top + kLinesAtOnce, block.depth);
    for (int64_t left = 0; left < whole; left += kWidth) {
      for (int64_t k = top; k < bottom; ++k) {
        __builtin_prefetch(block.first + (k + kLinesAtOnce) * block.stride + left, 0, 2);
        __builtin_memcpy(pieces + left * block.depth + k * kWidth, block.first + k * block.stride + left,
                         kWidth * sizeof(float));
      }
    }
  }
  for (int64_t k = 0; k < block.depth && whole < block.extent; ++k) {
    for (int64_t at = 0; at < kWidth; ++at)
      pieces[whole * block.depth + k * kWidth + at] =
          whole + at < block.extent ? block.first[k * block.stride + whole + at] : 0;
  }
}

/// Packs a block that lies as [extent, depth] into panels.
void pack_transposed(const FactorBlock& block, float* panels) {
  for (int64_t left = 0; left < block.extent; left += kPanelColumns) {
    const Tile panel{panels + left * block.depth, kPanelColumns};
    const Tile rows{const_cast<float*>(block.first) + left * block.stride, block.stride};  // NOLINT: it is only read.
    const int64_t count = min(kPanelColumns, block.extent - left);
    const int64_t squares = count == kPanelColumns ? block.depth / kLanes * kLanes : 0;
    transpose(panel, rows, kPanelColumns, squares);
    for (int64_t k = squares; k < block.depth; ++k) {
      for (int64_t row = 0; row < kPanelColumns; ++row) panel[k][row] = row < count ? rows[row][k] : 0;
    }
  }
}

/// Copies the rows of a block that lies as [extent, depth] into a strip.
void pack_strip(const FactorBlock& block, float* strip) {
  for (int64_t row = 0; row < kStripRows; ++row) {
    const float* from = block.first + min(row, block.extent - 1) * block.stride;
    for_each_pack(0, block.depth, [&](auto pack) { pack.store(strip + row * kStripStride, pack.load(from)); });
  }
}

/// The part of one matrix of the result that a thread computes at a time.
struct Share {
  int64_t matrix;
  int64_t top;
  int64_t left;
  int64_t rows;
  int64_t columns;
};

void multiply_share(const MatrixProduct& op, const Launch& launch, const Share& share, float* scratch) {
  const float* left = launch.in<float>(MatrixProduct::kLeft) + share.matrix * op.rows * op.depth;
  const float* right = launch.in<float>(MatrixProduct::kRight) + share.matrix * op.depth * op.columns;
  const Destination whole{launch.out<float>(0), launch.in<float>(MatrixProduct::kAddend),
                          launch.in<float>(MatrixProduct::kBias), op.columns};
  Destination to = whole.at(share.matrix * op.rows + share.top, share.left);
  float* panels = scratch;
  float* strips = scratch + op.panel_floats;

  const int64_t block_depth = ceil_div(op.depth, ceil_div(op.depth, MatrixProduct::kBlockDepth));
  const int64_t most_columns = MatrixProduct::kBlockFloats / block_depth / kPanelColumns * kPanelColumns;
  const int64_t block_columns = round_up(ceil_div(share.columns, ceil_div(share.columns, most_columns)), kPanelColumns);
  for (int64_t k = 0; k < op.depth; k += block_depth) {
    const int64_t depth = min(block_depth, op.depth - k);
    if (op.left_transposed)
      pack_lines<kStripRows>({left + k * op.rows + share.top, op.rows, depth, share.rows}, strips);
    for (int64_t first = 0; first < share.columns; first += block_columns) {
      const int64_t columns = min(block_columns, share.columns - first);
      if (op.right_transposed) {
        pack_transposed({right + (share.left + first) * op.depth + k, op.depth, depth, columns}, panels);
      } else {
        pack_lines<kPanelColumns>({right + k * op.columns + share.left + first, op.columns, depth, columns}, panels);
      }
      for (int64_t top = 0; top < share.rows; top += kStripRows) {
        const int64_t rows = min(kStripRows, share.rows - top);
        if (op.left_transposed) {
          multiply_strip<true>(strips + top * depth, panels, depth, rows, columns, to.at(top, first), {});
        } else {
          const float* row = left + (share.top + top) * op.depth + k;
          pack_strip({row, op.depth, depth, rows}, strips);
          multiply_strip<false>(strips, panels, depth, rows, columns, to.at(top, first),
                                {row + kStripRows * op.depth, op.depth});
        }
      }
    }
    to = {to.result, to.result, nullptr, to.stride};
  }
}

}  // namespace

template <>
void run<kIsa>(const MatrixProduct& op, const Launch& launch) {
  const MatrixProduct::Split split = op.split;
  const int64_t rows = round_up(ceil_div(op.rows, split.down), kStripRows);
  const int64_t columns = round_up(ceil_div(op.columns, split.across), kPanelColumns);
  const int64_t shares = op.matrices * split.down * split.across;
#pragma omp parallel for schedule(dynamic) if (shares > 1)
  for (int64_t index = 0; index < shares; ++index) {
    const int64_t top = index / split.across % split.down * rows;
    const int64_t left = index % split.across * columns;
    if (top >= op.rows || left >= op.columns) continue;
    const Share share{index / split.across / split.down, top, left, min(rows, op.rows - top),
                      min(columns, op.columns - left)};
    multiply_share(op, launch, share, launch.scratch<float>() + omp_get_thread_num() * op.scratch_floats);
  }
}

}  // namespace lockstep::cpu
