#pragma once

#include <algorithm>

#include "backend/cpu/matrix_product.h"
#include "lockstep/backend/cpu/cpu_backend.h"
#include "lockstep/device/launch.h"
#include "lockstep/graph/state.h"
#include "lockstep/ops/all.h"

/// Our own kernels and their workspaces, as the rest of the backend sees them. The files in simd/ are compiled once for
/// each instruction set, and each specialises run() for its ops.
namespace lockstep::cpu {

template <Isa isa, class T>
void run(const T& op, const Launch& launch);

template <class T>
auto simd_kernel([[maybe_unused]] Isa isa) -> void (*)(const T&, const Launch&) {
#ifdef __x86_64__
  if (isa == Isa::kAvx512) return &run<Isa::kAvx512, T>;
  if (isa == Isa::kAvx2) return &run<Isa::kAvx2, T>;
#endif
  return &run<Isa::kBaseline, T>;
}

/// Work is handed to threads in blocks of about this many elements. The blocks do not depend on the number of threads,
/// so neither do the results.
constexpr int64_t kBlockElements = 16384;

/// How a sum down the columns of a matrix is cut into chunks of rows. The workspace has a line of `stride` floats for
/// each chunk and each of two sums, then two lines for the kernel's own use.
struct ColumnChunks {
  static constexpr int64_t kChunksWanted = 128;
  static constexpr int64_t kMinRows = 32;
  static constexpr int64_t kMaxRows = 512;  // A chunk is summed in f32, and the chunks in f64.

  KERNEL_FN explicit ColumnChunks(const Shape& shape)
      : rows(std::min(kMaxRows,
                      round_up(ceil_div(shape.rows(), kChunksWanted) + kBlockElements / shape.back(), kMinRows))),
        stride(round_up(shape.back(), 16)),
        spare_offset(2 * ceil_div(shape.rows(), rows) * stride) {}

  KERNEL_FN int64_t workspace_bytes() const { return (spare_offset + 2 * stride) * size_of(DType::kF32); }

  int64_t rows;
  int64_t stride;
  int64_t spare_offset;
};

/// The f32 copies that one thread keeps of one chunk of one head. They grow with its length, not with the square.
struct AttentionScratch {
  static constexpr int64_t kTile = 64;

  KERNEL_FN explicit AttentionScratch(const formulas::AttentionGeometry& geometry)
      : keys(round_up(geometry.most_keys_seen(), kTile)), depth(round_up(geometry.depth, 16)) {}

  /// Keys, values and their gradients; five tiles of queries or their like; two tiles of scores; the tokens' positions.
  KERNEL_FN int64_t floats() const { return 4 * keys * depth + 5 * kTile * depth + 2 * kTile * kTile + keys + kTile; }

  /// In the backward pass, the threads' copies come after each query head's gradients of grouped keys and values.
  static KERNEL_FN int64_t ungrouped_bytes(const formulas::AttentionGeometry& geometry, int64_t element_bytes) {
    constexpr int64_t kCacheLine = 64;
    return round_up(2 * geometry.ungrouped_elements() * element_bytes, kCacheLine);
  }

  int64_t keys;
  int64_t depth;
};

constexpr int64_t kTokensHashedAtOnce = 64;

/// A transform between images or filters f32[N, H, W, C] and their planes f32[planes, tiles, C]. See winograd.h.
struct WinogradTransform {
  enum class Kind : std::uint8_t { kInput, kFilter, kFlippedFilter, kOutputGradient, kToOutput, kToFilterGradient };
  /// The sides of a tile of outputs. A tile has (side + 2)^2 planes.
  static constexpr int kForwardTile = 2;
  static constexpr int kBackwardTile = 4;

  Kind kind;
  int tile;
};

/// ops::CopyInto between f32 and any floating type or fp8.
struct Conversion {};

/// The bytes of workspace that each op's run() needs. There is no default: an op that is not listed fails the build.
struct SimdWorkspace {
  template <OneOf<ops::Attention, ops::AttentionGrad> T>
  int64_t operator()(const T& op) const {
    const formulas::AttentionGeometry geometry = geometry_of(op.options, types_of(launch.inputs));
    const int64_t ungrouped =
        AttentionScratch::ungrouped_bytes(geometry, size_of(launch.inputs[T::kQueries].type.dtype));
    return (OneOf<T, ops::AttentionGrad> ? ungrouped : 0) + f32({threads, AttentionScratch(geometry).floats()}).bytes();
  }

  template <OneOf<ops::ColumnSum, ops::LayerNormGradParameters, ops::BatchNorm, ops::BatchNormMoments,
                  ops::BatchNormApply, ops::BatchNormGradSums, ops::BatchNormGradInput, ops::BatchNormInference>
                T>
  int64_t operator()(const T& /*op*/) const {
    return ColumnChunks(shape(0)).workspace_bytes();
  }

  /// A block of tokens, transposed, for each thread.
  int64_t operator()(const ops::HashTokens& /*op*/) const {
    return f32({threads, shape(ops::HashTokens::kRotations)[2], kTokensHashedAtOnce}).bytes();
  }

  /// A count for each hash bucket and for padding, for each thread.
  int64_t operator()(const ops::SortByBucket& op) const { return i32({threads, op.count + 1}).bytes(); }

  /// A weight for each position, for each thread.
  int64_t operator()(const ops::CachedAttention& /*op*/) const {
    return f32({threads, shape(ops::CachedAttention::kOwners).back()}).bytes();
  }

  /// Whether each row is correct.
  int64_t operator()(const ops::CrossEntropy& /*op*/) const {
    return launch.outputs[ops::CrossEntropy::kLoss].type.bytes();
  }

  /// Two sums for each row of the matrix.
  int64_t operator()(const ops::Adafactor& /*op*/) const {
    return 2 * shape(ops::Adafactor::kRowMoments).elements() * int64_t{sizeof(double)};
  }

  /// Each block's part of the norm or the peak of the first input.
  int64_t operator()(const OneOf<ops::PrepareUpdate, ops::Norm, ops::Peak> auto& /*op*/) const {
    return ceil_div(shape(0).elements(), kBlockElements) * int64_t{sizeof(double)};
  }

  /// The kernels that need no workspace.
  template <
      OneOf<ops::Fill, ops::Add, ops::Accumulate, ops::Gelu, ops::GeluGrad, ops::SwiGlu, ops::SwiGluGrad,
            ops::SquaredRelu, ops::SquaredReluGrad, ops::SoftCap, ops::SoftCapGrad, ops::ReluGrad, ops::Dropout,
            ops::NormalizeImages, ops::SwapAxes, ops::Slice, ops::MaxPool, ops::MaxPoolGrad, ops::GlobalAveragePool,
            ops::GlobalAveragePoolGrad, ops::LayerNorm, ops::LayerNormGradInput, ops::Embedding, ops::EmbeddingGrad,
            ops::Iota, ops::RandomNormal, ops::RotaryAngles, ops::Rotary, ops::RotaryGrad, ops::WriteCache,
            ops::LinearByRows, ops::CrossEntropyGrad, ops::SumRows, ops::AccumulateFixed, ops::FromFixed, ops::Sgd,
            ops::Adam, ops::AdamDirection, ops::MomentumDirection, ops::Descend, ops::Divide, ops::MovingAverage,
            ops::RunningAverage, ops::CopyInto, ops::BlockNorms, ops::Depthwise, ops::DepthwiseGradFilters,
            ops::ScaleSamples, ops::SpaceToDepth, ops::NormPool, ops::ToFp8>
          T>
  int64_t operator()(const T& /*op*/) const {
    return 0;
  }

  const Shape& shape(int input) const { return launch.inputs[input].shape(); }

  const Launch& launch;
  int threads;
};

}  // namespace lockstep::cpu
