#pragma once

#include "lockstep/ops/attention.h"
#include "lockstep/ops/batch_norm.h"
#include "lockstep/ops/choosing.h"
#include "lockstep/ops/convolution.h"
#include "lockstep/ops/cross_entropy.h"
#include "lockstep/ops/decoding.h"
#include "lockstep/ops/depthwise.h"
#include "lockstep/ops/elementwise.h"
#include "lockstep/ops/embedding.h"
#include "lockstep/ops/fp8.h"
#include "lockstep/ops/gram.h"
#include "lockstep/ops/hashing.h"
#include "lockstep/ops/layer_norm.h"
#include "lockstep/ops/layout.h"
#include "lockstep/ops/linear.h"
#include "lockstep/ops/loss_scale.h"
#include "lockstep/ops/pointer.h"
#include "lockstep/ops/pooling.h"
#include "lockstep/ops/quantized.h"
#include "lockstep/ops/reduction.h"
#include "lockstep/ops/rotary.h"
#include "lockstep/ops/stem.h"
#include "lockstep/ops/tokens.h"
#include "lockstep/ops/update.h"
#include "lockstep/ops/vision.h"

namespace lockstep::ops {

template <class... Ops>
struct OpList {};

/// Every op that has a kernel. Backends build their tables from it, so a missing kernel fails the build, and a test
/// checks that the table of cases runs each one.
using AllOps =
    OpList<Fill, Add, Gelu, GeluGrad, SwiGlu, SwiGluGrad, SquaredRelu, SquaredReluGrad, SoftCap, SoftCapGrad, ReluGrad,
           Dropout, NormalizeImages, SwapAxes, Slice, Linear, LinearGradInput, LinearGradWeight, ColumnSum, Convolution,
           ConvolutionGradInput, ConvolutionGradWeight, MaxPool, MaxPoolGrad, GlobalAveragePool, GlobalAveragePoolGrad,
           BatchNorm, BatchNormMoments, MergeMoments, BatchNormApply, ShareGradSums, InvertVariance, BatchNormGradSums,
           BatchNormGradInput, BatchNormInference, LayerNorm, LayerNormGradInput, LayerNormGradParameters, Embedding,
           EmbeddingGrad, Iota, CountTokens, ShiftTokens, GridPositions, Attention, AttentionGrad, RandomNormal,
           HashTokens, SortByBucket, RotaryAngles, Rotary, RotaryGrad, WriteCache, CachedAttention, LinearByRows,
           ArgMax, TopK, TopKGrad, KeepGroup, Point, PointGrad, CrossEntropy, CrossEntropyGrad, SumRows, SumRowsGrad,
           Accumulate, AccumulateFixed, FromFixed, AllReduceStart, AllReduceWait, PrepareUpdate, Sgd, Adam, Adafactor,
           AdamDirection, MomentumDirection, Descend, Norm, Divide, MovingAverage, RunningAverage, CopyInto, RoundInto,
           BlockNorms, FromNf4, Depthwise, DepthwiseGradFilters, ScaleSamples, Erase, ResizePositions,
           BinaryCrossEntropy, BinaryCrossEntropyGrad, ActivatedLinear, LayerNormGrad, CrossEntropyWithGrad, Covariance,
           FoldNorm, FoldNormGrad, StatisticsGrad, ClearPadding, SpaceToDepth, DepthToSpace, NormPool, NormPoolGrad,
           Peak, ToFp8, Fp8Product, LossScale, AdjustLossScale>;

}  // namespace lockstep::ops
