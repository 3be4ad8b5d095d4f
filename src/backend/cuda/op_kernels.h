#pragma once

#include "backend/cuda/workspaces.h"
#include "lockstep/device/launch.h"

struct CUstream_st;  // NOLINT(readability-identifier-naming): cudaStream_t points to it.

/// The ops' kernels, and what each needs. Planning reads this file, so it includes nothing of NVIDIA's.
namespace lockstep::cuda {

/// Puts an op's work on `stream`. The files in kernels/ specialise it, so an op without a kernel fails the link.
template <class T>
void enqueue(const T& op, const Launch& launch, CUstream_st* stream);

struct KernelNeeds {
  int64_t workspace_bytes = 0;
  /// The bytes that the kernel moves beyond ops::cost_of(). What it reads again right away comes from the cache and is
  /// not counted, and neither is what a library does in its workspace.
  int64_t extra_traffic = 0;
};

/// The needs of each op's kernel. There is no default: an op that is not listed fails the build.
struct NeedsOf {
  /// A GELU is counted as a pass of its own, since the tuner may find that faster than the epilogue.
  template <LinearOp T>
  KernelNeeds operator()(const T& /*op*/) const {
    const LinearLayout layout(in, out);
    int64_t extra = 0;
    if constexpr (requires { T::kBias; }) extra += out[0].dtype != DType::kF32 ? in[T::kBias].bytes() : 0;
    if constexpr (requires { T::kBefore; }) extra += out[T::kBefore].bytes();
    return {layout.engine_offset + layout.engine_bytes, extra};
  }

  /// Each padded copy of an operand is written and then read.
  KernelNeeds operator()(const ConvolutionOp auto& op) const {
    const ConvolutionLayout layout(Op(op), in, out);
    int64_t copies = 0;
    for (const auto& operand : layout.operands) copies += operand.needs_copy() ? operand.padded.bytes() : 0;
    return {layout.engine_offset + layout.engine_bytes, 2 * copies};
  }

  KernelNeeds operator()(const AttentionOp auto& op) const {
    const AttentionLayout layout(Op(op), in, target);
    return {layout.workspace_bytes(), layout.extra_traffic()};
  }

  template <
      OneOf<ops::ColumnSum, ops::LayerNormGradParameters, ops::BatchNorm, ops::BatchNormMoments, ops::BatchNormGradSums>
          T>
  KernelNeeds operator()(const T& /*op*/) const {
    return {column_sums_bytes(in[0].shape)};
  }

  KernelNeeds operator()(const ops::GeluGrad& op) const {
    return {op.sums_columns ? column_sums_bytes(in[0].shape) : 0};
  }

  /// The partial sums are written and then read.
  KernelNeeds operator()(const ops::LayerNormGrad& /*op*/) const {
    const int64_t partials = f32({3, in[0].shape.back(), norm_gradient_blocks(in[0].shape)}).bytes();
    return {partials, 2 * partials};
  }

  /// A float for each channel.
  KernelNeeds operator()(const ops::BatchNormInference& /*op*/) const {
    return {in[ops::BatchNormInference::kVariance].bytes()};
  }

  /// An index of the ids, which is cleared and then read.
  KernelNeeds operator()(const ops::EmbeddingGrad& op) const {
    const int64_t index =
        i32({op.table_rows, embedding_index_words(in[ops::EmbeddingGrad::kIds].shape.elements())}).bytes();
    return {index, 2 * index};
  }

  /// The scores of each head of each token.
  KernelNeeds operator()(const ops::CachedAttention& /*op*/) const {
    using Self = ops::CachedAttention;
    const ops::CacheLayout layout(in[Self::kCache].shape.begin(), in[Self::kQkv].shape.back());
    return {f32({out[Self::kY].shape.rows(), layout.heads, layout.capacity}).bytes()};
  }

  /// Whether each row is correct.
  KernelNeeds operator()(const OneOf<ops::CrossEntropy, ops::CrossEntropyWithGrad> auto& /*op*/) const {
    return {out[ops::CrossEntropy::kLoss].bytes()};
  }

  /// Each block's part of the norm.
  KernelNeeds operator()(const OneOf<ops::PrepareUpdate, ops::Norm> auto& /*op*/) const {
    return {kNormBlocks * int64_t{sizeof(double)}};
  }

  /// The columns' moments, the rows' moments and the step each read the gradient, and the last two read the weights.
  KernelNeeds operator()(const ops::Adafactor& /*op*/) const {
    using Self = ops::Adafactor;
    return {AdafactorLayout({in[Self::kRowMoments].shape[0], in[Self::kColumnMoments].shape[0]}).bytes,
            2 * in[Self::kGradient].bytes() + in[Self::kWeight].bytes()};
  }

  /// The kernels that need no workspace and make one pass, and the collectives, which work in place.
  template <
      OneOf<ops::Fill, ops::Add, ops::Accumulate, ops::Gelu, ops::SwiGlu, ops::SwiGluGrad, ops::SquaredRelu,
            ops::SquaredReluGrad, ops::SoftCap, ops::SoftCapGrad, ops::ReluGrad, ops::Dropout, ops::NormalizeImages,
            ops::SwapAxes, ops::Slice, ops::MaxPool, ops::MaxPoolGrad, ops::GlobalAveragePool,
            ops::GlobalAveragePoolGrad, ops::BatchNormApply, ops::BatchNormGradInput, ops::LayerNorm,
            ops::LayerNormGradInput, ops::Embedding, ops::Iota, ops::RandomNormal, ops::HashTokens, ops::SortByBucket,
            ops::RotaryAngles, ops::Rotary, ops::RotaryGrad, ops::WriteCache, ops::LinearByRows, ops::CrossEntropyGrad,
            ops::SumRows, ops::AccumulateFixed, ops::FromFixed, ops::Sgd, ops::Adam, ops::AdamDirection,
            ops::MomentumDirection, ops::Descend, ops::Divide, ops::MovingAverage, ops::RunningAverage, ops::CopyInto,
            ops::BlockNorms, ops::Depthwise, ops::DepthwiseGradFilters, ops::ScaleSamples, ops::SpaceToDepth,
            ops::NormPool, ops::NormPoolGrad, ops::Peak, ops::ToFp8, ops::AllReduceStart, ops::AllReduceWait>
          T>
  KernelNeeds operator()(const T& /*op*/) const {
    return {};
  }

  const Types& in;
  const Types& out;
  const CardTarget& target;
};

}  // namespace lockstep::cuda
