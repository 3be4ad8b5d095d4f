#include "lockstep/ops/cost.h"

#include "lockstep/ops/visit.h"

namespace lockstep::ops {
namespace {

/// Each row of y takes a multiply-add for each element of the weight.
double product_flops(const TensorType& y, const TensorType& weight) {
  return 2 * static_cast<double>(y.shape.rows()) * static_cast<double>(weight.shape.elements());
}

double attention_flops(const formulas::AttentionGeometry& geometry) {
  const int64_t future = geometry.causal && !geometry.sorted ? std::min(geometry.chunk, geometry.keys) / 2 : 0;
  int64_t seen = geometry.most_keys_seen() - future;  // By the average query, in one round.
  if (const int64_t window = geometry.window; window > 0)
    seen = std::min(seen, window - window * window / (2 * geometry.keys));
  return 4 * static_cast<double>(geometry.rounds * seen) *
         static_cast<double>(geometry.samples * geometry.heads * geometry.queries * geometry.depth);
}

int64_t total_bytes(const Types& types) {
  int64_t bytes = 0;
  for (const TensorType& type : types) bytes += type.bytes();
  return bytes;
}

/// The cost of each op. There is no default: a new op must be listed here.
struct CostOf {
  /// Each input is read once, and each output is written once.
  int64_t one_pass() const { return total_bytes(in) + total_bytes(out); }

  Cost operator()(
      const OneOf<Fill, Add, Gelu, GeluGrad, SwiGlu, SwiGluGrad, SquaredRelu, SquaredReluGrad, SoftCap, SoftCapGrad,
                  ReluGrad, Dropout, NormalizeImages, SwapAxes, ColumnSum, MaxPool, MaxPoolGrad, GlobalAveragePool,
                  GlobalAveragePoolGrad, BatchNormMoments, MergeMoments, BatchNormApply, ShareGradSums, InvertVariance,
                  BatchNormGradSums, BatchNormGradInput, BatchNormInference, LayerNorm, LayerNormGradInput,
                  LayerNormGradParameters, Iota, CountTokens, ShiftTokens, GridPositions, RandomNormal, HashTokens,
                  SortByBucket, RotaryAngles, Rotary, RotaryGrad, ArgMax, TopK, TopKGrad, KeepGroup, Point, PointGrad,
                  CrossEntropy, CrossEntropyGrad, SumRows, SumRowsGrad, AccumulateFixed, PrepareUpdate, Sgd, Adam,
                  Adafactor, AdamDirection, MomentumDirection, Descend, Norm, Divide, MovingAverage, RunningAverage,
                  BlockNorms, ScaleSamples, Erase, ResizePositions, BinaryCrossEntropy, BinaryCrossEntropyGrad,
                  LayerNormGrad, CrossEntropyWithGrad, Covariance, FoldNorm, FoldNormGrad, StatisticsGrad, SpaceToDepth,
                  DepthToSpace, NormPool, NormPoolGrad, Peak, ToFp8, LossScale, AdjustLossScale> auto& /*op*/) const {
    return {.bytes = one_pass()};
  }

  Cost operator()(const OneOf<Linear, ActivatedLinear, Fp8Product, LinearByRows, Convolution> auto& /*op*/) const {
    return {product_flops(out[0], in[1]), one_pass()};
  }
  Cost operator()(const OneOf<LinearGradInput, ConvolutionGradInput> auto& /*op*/) const {
    return {product_flops(in[0], in[1]), one_pass()};
  }
  Cost operator()(const OneOf<LinearGradWeight, ConvolutionGradWeight> auto& /*op*/) const {
    return {product_flops(in[0], out[0]), one_pass()};
  }

  Cost operator()(const OneOf<Depthwise, DepthwiseGradFilters> auto& op) const {
    return {2 * static_cast<double>(in[0].shape.elements()) * op.size * op.size, one_pass()};
  }

  Cost operator()(const Attention& op) const { return {attention_flops(geometry_of(op.options, in)), one_pass()}; }
  Cost operator()(const AttentionGrad& op) const {
    return {2 * attention_flops(geometry_of(op.options, in)), one_pass()};
  }

  /// Batch norm needs the statistics of all of x before it can normalise any, so it reads x twice.
  Cost operator()(const BatchNorm& /*op*/) const { return {.bytes = one_pass() + in[BatchNorm::kX].bytes()}; }

  // The remaining ops touch only a part of their tensors, or nothing.

  Cost operator()(const Embedding& /*op*/) const {
    return {.bytes = 2 * out[0].bytes() + in[Embedding::kAddend].bytes()};
  }
  Cost operator()(const EmbeddingGrad& /*op*/) const {
    return {.bytes = in[EmbeddingGrad::kAddend].present() ? in[0].bytes() + 2 * f32(in[0].shape).bytes() : one_pass()};
  }
  Cost operator()(const Slice& op) const {
    if (!op.pads) return {.bytes = in[0].bytes() + size_of(out[0].dtype) * in[0].shape.elements()};
    if (!in[Slice::kAddend].present() && out[0].shape[1] < in[0].shape[1])
      return {.bytes = out[0].bytes() + size_of(in[0].dtype) * out[0].shape.elements()};
    const bool adds_to_a_part = in[Slice::kAddend].present() && out[0].shape[1] > in[0].shape[1];
    return {.bytes = adds_to_a_part ? in[0].bytes() + 2 * size_of(out[0].dtype) * in[0].shape.elements() : one_pass()};
  }
  Cost operator()(const WriteCache& /*op*/) const {
    return {.bytes = 2 * (in[WriteCache::kQkv].bytes() + in[WriteCache::kBuckets].bytes())};
  }
  /// A bound: how much of the cache is read depends on the positions.
  Cost operator()(const CachedAttention& /*op*/) const { return {.bytes = one_pass()}; }
  Cost operator()(const FromNf4& /*op*/) const { return {.bytes = one_pass()}; }
  Cost operator()(const Accumulate& /*op*/) const {
    return {.bytes = in[Accumulate::kTerm].present() ? one_pass() : 0};
  }
  Cost operator()(const OneOf<CopyInto, RoundInto, FromFixed> auto& /*op*/) const {
    return {.bytes = in[1].bytes() + out[0].bytes()};
  }
  /// Only a step's last micro-batch can have padding.
  Cost operator()(const ClearPadding& /*op*/) const { return {}; }
  Cost operator()(const OneOf<AllReduceStart, AllReduceWait> auto& /*op*/) const { return {}; }

  const Types& in;
  const Types& out;
};

}  // namespace

Cost cost_of(const Op& op, const Types& inputs, const Types& outputs) {
  return visit_op(AllOps{}, op, CostOf{inputs, outputs});
}

}  // namespace lockstep::ops
