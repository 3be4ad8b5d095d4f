#pragma once

#include <functional>
#include <optional>

#include "lockstep/backend/cpu/cpu_backend.h"
#include "lockstep/device/launch.h"

namespace lockstep::cpu {

/// Our own product of f32 matrices: result [rows, columns] = left x right + bias + addend, for each of `matrices` that
/// lie one after another. Its kernel is in simd/.
struct MatrixProduct {
  enum Input { kLeft, kRight, kBias, kAddend, kInputs };

  /// The sizes of what the kernel packs: the rows of a strip, the depth of a block, and a block of the right factor.
  static constexpr int64_t kStripRows = 6;
  static constexpr int64_t kBlockDepth = 256;
  static constexpr int64_t kBlockFloats = 256 * kBlockDepth;

  /// Each matrix of the result is cut into `down` x `across` shares, which threads compute independently.
  struct Split {
    int64_t down = 1;
    int64_t across = 1;
  };

  /// The product that a linear op or a convolution of single pixels is, if it is in f32.
  static std::optional<MatrixProduct> of(const Launch& launch, int threads);
  /// For the launch that `of` was given.
  std::function<void()> bind(const Launch& launch, Isa isa) const;

  /// Sets `split` and the members after it.
  void divide_among(int threads);

  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  bool left_transposed = false;   ///< `left` is stored as [depth, rows].
  bool right_transposed = false;  ///< `right` is stored as [columns, depth].
  int64_t matrices = 1;
  Split split;
  int64_t scratch_floats = 0;  ///< For each thread.
  int64_t panel_floats = 0;    ///< The first of those, which hold the right factor's block.
  int64_t workspace_bytes = 0;
};

}  // namespace lockstep::cpu
