#include "backend/cuda/workspaces.h"

#include "lockstep/graph/state.h"

namespace lockstep::cuda {
namespace {

/// Even the smallest problem's engine may want room for counters and descriptors.
constexpr int64_t kLeastEngineBytes = kMebibyte / 4;

int64_t aligned(int64_t bytes) { return round_up(bytes, kTensorAlignment); }

const ops::AttentionOptions& options_of(const Op& op) {
  const auto* forward = op.as<ops::SelfAttention>();
  return forward != nullptr ? forward->options : op.as<ops::SelfAttentionGrad>()->options;
}

}  // namespace

LinearLayout::LinearLayout(const Types& inputs, const Types& outputs)
    : engine_offset(aligned(outputs[0].shape.back() * size_of(outputs[0].dtype))) {
  constexpr int64_t kAdvisedForHopper = 32 * kMebibyte;
  const int64_t operands = inputs[0].bytes() + inputs[1].bytes() + outputs[0].bytes();
  engine_bytes = std::clamp(aligned(8 * operands), kLeastEngineBytes, kAdvisedForHopper);
}

ConvolutionLayout::ConvolutionLayout(const Op& op, const Types& inputs, const Types& outputs) {
  if (const auto* forward = op.as<ops::Convolution>()) {
    window = forward->window;
    operands[kX].slot = ops::Convolution::kX;
    operands[kWeight].slot = ops::Convolution::kWeight;
  } else if (const auto* to_input = op.as<ops::ConvolutionGradInput>()) {
    window = to_input->window;
    result = kX;
    operands[kY].slot = ops::ConvolutionGradInput::kDy;
    operands[kWeight].slot = ops::ConvolutionGradInput::kWeight;
  } else {
    window = op.as<ops::ConvolutionGradWeight>()->window;
    result = kWeight;
    operands[kY].slot = ops::ConvolutionGradWeight::kDy;
    operands[kX].slot = ops::ConvolutionGradWeight::kX;
  }
  for (const Role role : {kX, kWeight, kY}) {
    operands[role].type = role == result ? outputs[0] : inputs[operands[role].slot];
  }

  auto& [x, weight, y] = operands;
  const DType dtype = x.type.dtype;
  const int64_t in = round_up(x.type.shape.back(), kPackBytes / size_of(dtype));
  const int64_t out = round_up(y.type.shape.back(), kPackBytes / size_of(dtype));
  x.padded = {dtype, x.type.shape.with_back(in)};
  weight.padded = {dtype, {out, window.size, window.size, in}};
  y.padded = {dtype, y.type.shape.with_back(out)};
  for (Operand& operand : operands) {
    operand.copy_offset = engine_offset;
    if (operand.needs_copy()) engine_offset += aligned(operand.padded.bytes());
  }

  // Room to transpose the images, and for each multiprocessor's partial sum of a weight gradient.
  const int64_t partial_sums = std::min(kMultiprocessors * f32(weight.padded.shape).bytes(), 128 * kMebibyte);
  engine_bytes = aligned(kLeastEngineBytes + x.padded.bytes() + y.padded.bytes() + partial_sums);
}

AttentionLayout::AttentionLayout(const Op& op, const Types& inputs, const CardTarget& target)
    : backward(op.as<ops::SelfAttentionGrad>() != nullptr), options(options_of(op)) {
  const TensorType& qkv = backward ? inputs[ops::SelfAttentionGrad::kQkv] : inputs[ops::SelfAttention::kQkv];
  dtype = qkv.dtype;
  samples = qkv.shape[0];
  length = qkv.shape[1];
  depth = qkv.shape.back() / 3 / options.heads;

  const int generation = target.card().compute_capability / 10;
  const bool deterministic = target.options().deterministic;
  suits_cudnn = dtype == DType::kBF16 && generation >= 8 && depth % 8 == 0 && depth <= 128 && length > 1 &&
                !(generation == 10 && deterministic && options.dropout > 0);
  if (!suits_cudnn) return;

  // The backward pass sums the queries' gradient in f32. To be deterministic it stores the scores' gradient instead.
  const int64_t tiled_length = round_up(length, 128);
  const int64_t bytes_of_a_query = 8 * (round_up(depth, 64) + 1) + (deterministic ? 2 * tiled_length : 0);
  engine_bytes =
      aligned(kLeastEngineBytes + (backward ? samples * options.heads * tiled_length * bytes_of_a_query : 0));
}

int64_t AttentionLayout::workspace_bytes() const {
  const int64_t own = backward ? samples * options.heads * length * size_of(DType::kF32) : 0;
  return std::max(own, suits_cudnn ? kEngineOffset + engine_bytes : 0);
}

}  // namespace lockstep::cuda
