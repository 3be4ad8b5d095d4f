#include "lockstep/ops/cost.h"

#include "lockstep/ops/all.h"

namespace lockstep::ops {
namespace {

/// Each row of y takes a multiply-add for each element of the weight.
double product_flops(const TensorType& y, const TensorType& weight) {
  return 2 * static_cast<double>(y.shape.rows()) * static_cast<double>(weight.shape.elements());
}

double attention_flops(const kernels::AttentionGeometry& geometry) {
  const int64_t future = geometry.causal && !geometry.sorted ? std::min(geometry.chunk, geometry.keys) / 2 : 0;
  int64_t seen = geometry.most_keys_seen() - future;  // By the average query, in one round.
  if (const int64_t window = geometry.window; window > 0)
    seen = std::min(seen, window - window * window / (2 * geometry.keys));
  return 4 * static_cast<double>(geometry.rounds * seen) *
         static_cast<double>(geometry.samples * geometry.heads * geometry.queries * geometry.depth);
}

double flops_of(const Op& op, const Types& in, const Types& out) {
  if (is_one_of<Linear, LinearByRows, Convolution>(op)) return product_flops(out[0], in[1]);
  if (is_one_of<LinearGradInput, ConvolutionGradInput>(op)) return product_flops(in[0], in[1]);
  if (is_one_of<LinearGradWeight, ConvolutionGradWeight>(op)) return product_flops(in[0], out[0]);
  if (const auto* forward = op.as<Attention>()) return attention_flops(geometry_of(forward->options, in));
  if (const auto* backward = op.as<AttentionGrad>()) return 2 * attention_flops(geometry_of(backward->options, in));
  return 0;
}

int64_t bytes_of(const Op& op, const Types& in, const Types& out) {
  // These touch only a part of their tensors, or nothing.
  if (is_one_of<Embedding>(op)) return 2 * out[0].bytes() + in[Embedding::kAddend].bytes();
  if (is_one_of<EmbeddingGrad>(op) && in[EmbeddingGrad::kAddend].present())
    return in[0].bytes() + 2 * f32(in[0].shape).bytes();
  if (is_one_of<AllReduceStart, AllReduceWait>(op)) return 0;
  if (is_one_of<Accumulate>(op) && !in[Accumulate::kTerm].present()) return 0;
  if (is_one_of<CopyInto, FromFixed>(op)) return in[1].bytes() + out[0].bytes();
  if (is_one_of<Slice>(op) && in[Slice::kAddend].present() && out[0].shape[1] > in[0].shape[1]) {
    return in[0].bytes() + 2 * size_of(out[0].dtype) * in[0].shape.elements();
  }

  // Batch norm needs the statistics of all of x before it can normalise any.
  int64_t bytes = is_one_of<BatchNorm>(op) ? in[BatchNorm::kX].bytes() : 0;
  for (const Types* types : {&in, &out}) {
    for (const TensorType& type : *types) bytes += type.bytes();
  }
  return bytes;
}

}  // namespace

Cost cost_of(const Op& op, const Types& inputs, const Types& outputs) {
  return {flops_of(op, inputs, outputs), bytes_of(op, inputs, outputs)};
}

}  // namespace lockstep::ops
