#include "backend/cuda/workspaces.h"

#include <cmath>

#include "lockstep/core/error.h"
#include "lockstep/graph/state.h"

namespace lockstep::cuda {
namespace {

/// Even the smallest problem's engine may want room for counters and descriptors.
constexpr int64_t kLeastEngineBytes = kMebibyte / 4;

int64_t aligned(int64_t bytes) { return round_up(bytes, kTensorAlignment); }

const ops::AttentionOptions& options_of(const Op& op) {
  const auto* forward = op.as<ops::Attention>();
  return forward != nullptr ? forward->options : op.as<ops::AttentionGrad>()->options;
}

/// The problems that cuDNN accepts, but that PyTorch or TransformerEngine keep from it because its results are wrong.
std::string find_known_fault(const AttentionLayout& layout, const CardTarget& target) {
  const int generation = target.card().compute_capability / 10;
  const float sixteenths = 16 * layout.options.dropout;
  if (generation == 10 && sixteenths != std::round(sixteenths)) {
    return "on this card cuDNN rounds the rate of dropout to sixteenths";
  }
  if (!layout.backward) return {};
  if (generation == 12 && target.options().deterministic) {
    return "on this card cuDNN's backward pass is not known to repeat (cuda.deterministic)";
  }
  const bool has_mask = layout.options.causal || layout.has(ops::Attention::kLengths);
  if (generation == 9 && !has_mask && layout.geometry.keys % 128 == 64) {
    return fmt::format("on this card cuDNN's backward pass can give NaN for {} tokens without a mask",
                       layout.geometry.keys);
  }
  return {};
}

std::string find_obstacle(const AttentionLayout& layout, const CardTarget& target) {
  const Options& options = target.options();
  const int generation = target.card().compute_capability / 10;
  if (options.attention == Options::Attention::kOwn) return R"(cuda.attention is "own")";
  const formulas::AttentionGeometry& geometry = layout.geometry;
  if (geometry.chunks() > 1 || geometry.sorted || geometry.avoids_self) return "cuDNN has no local or hashed attention";
  if (layout.has(ops::Attention::kEdges)) return "cuDNN has no attention along a graph's edges";
  if (layout.dtype() == DType::kF32 || generation < 8) return "cuDNN needs bf16 or f16, on Ampere or newer";
  if (geometry.depth % 8 != 0 || geometry.depth > 128) {
    return fmt::format("cuDNN needs heads of a multiple of 8 up to 128, and these have {}", geometry.depth);
  }
  if (geometry.queries == 1 || geometry.keys == 1) return "cuDNN needs more than one token";
  if (geometry.samples > 65535) return "cuDNN takes at most 65,535 samples at once";
  if (generation == 10 && options.deterministic && layout.options.dropout > 0) {
    return "on this card cuDNN has no dropout whose results repeat (cuda.deterministic)";
  }
  return options.attention == Options::Attention::kCudnn ? "" : find_known_fault(layout, target);
}

/// cuDNN's backward pass sums the queries' gradient in f32. To be deterministic it stores the scores' gradient instead.
/// With grouped heads, it also stores each query head's gradients of the keys and values, in bf16.
int64_t backward_bytes_of_a_head(const formulas::AttentionGeometry& geometry, bool deterministic) {
  const int64_t queries = round_up(geometry.queries, 128);
  const int64_t keys = round_up(geometry.keys, 128);
  const int64_t depth = round_up(geometry.depth, 64);
  return queries * (8 * (depth + 1) + (deterministic ? 2 * keys : 0)) + (geometry.group() > 1 ? 4 * keys * depth : 0);
}

/// The shape of the fewest pieces that have at most `most_heads` query heads each, counted over their samples. A group
/// of heads is never cut, because its gradients of the keys and values are one sum.
formulas::AttentionGeometry piece_within(const formulas::AttentionGeometry& whole, int64_t most_heads) {
  const auto even_share = [](int64_t count, int64_t most) {
    return ceil_div(count, ceil_div(count, std::max<int64_t>(1, most)));
  };
  formulas::AttentionGeometry piece = whole;
  piece.samples = even_share(whole.samples, most_heads / whole.heads);
  piece.kv_heads = even_share(whole.kv_heads, most_heads / whole.group());
  piece.heads = piece.kv_heads * whole.group();
  return piece;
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

int64_t ConvolutionLayout::depth() const {
  if (result == kWeight) return operands[kY].type.shape.rows();
  return int64_t{window.size} * window.size * operands[left()].type.shape.back();
}

AttentionLayout::AttentionLayout(const Op& op, const Types& inputs, const CardTarget& target)
    : backward(op.as<ops::AttentionGrad>() != nullptr),
      options(options_of(op)),
      types(inputs.begin(), inputs.begin() + ops::Attention::kInputs),
      geometry(geometry_of(options, inputs)),
      piece(geometry) {
  obstacle = find_obstacle(*this, target);
  if (!obstacle.empty()) return;

  const bool deterministic = target.options().deterministic;
  const int64_t bytes_of_a_head = backward_bytes_of_a_head(geometry, deterministic);
  // cuDNN draws a dropout mask by the place within its problem, so with dropout both passes must be cut alike.
  if (deterministic && (backward || options.dropout > 0)) {
    piece = piece_within(geometry, target.options().attention_piece_bytes / bytes_of_a_head);
  }

  const int64_t lengths_bytes = has(ops::Attention::kLengths) ? aligned(i32({piece.samples}).bytes()) : 0;
  key_lengths_offset = kQueryLengthsOffset + lengths_bytes;
  header_bytes = key_lengths_offset + lengths_bytes;
  engine_offset = pieces() * header_bytes;
  engine_bytes = aligned(kLeastEngineBytes + (backward ? piece.samples * piece.heads * bytes_of_a_head : 0));
}

int64_t AttentionLayout::pieces() const {
  return ceil_div(geometry.samples, piece.samples) * ceil_div(geometry.kv_heads, piece.kv_heads);
}

AttentionLayout::PieceStart AttentionLayout::start_of(int64_t index) const {
  const int64_t across_heads = ceil_div(geometry.kv_heads, piece.kv_heads);
  return {.sample = std::min(index / across_heads * piece.samples, geometry.samples - piece.samples),
          .kv_head = std::min(index % across_heads * piece.kv_heads, geometry.kv_heads - piece.kv_heads)};
}

int64_t AttentionLayout::workspace_bytes() const {
  const int64_t of_queries = f32({geometry.samples, geometry.heads, geometry.queries}).bytes();
  const int64_t own = backward ? of_queries + 2 * geometry.ungrouped_elements() * size_of(dtype())
                               : (geometry.rounds > 1 ? of_queries : 0);
  return std::max(own, engine_offset + engine_bytes);
}

// Each round of our own kernel reads the queries, keys and values, and goes on from the round before. The backward pass
// has two kernels a round, which both read dy too, and a third before all rounds.
int64_t AttentionLayout::extra_traffic() const {
  if (obstacle.empty()) return 0;
  const int64_t rounds = geometry.rounds;
  const int64_t bytes_of_a_head = geometry.samples * geometry.depth * size_of(dtype());
  const int64_t y = geometry.queries * geometry.heads * bytes_of_a_head;
  const int64_t qkv = y + 2 * geometry.keys * geometry.kv_heads * bytes_of_a_head;
  if (!backward) return (rounds - 1) * (qkv + 2 * y);
  const int64_t ungrouped = 2 * geometry.ungrouped_elements() * size_of(dtype());
  return (2 * rounds - 1) * qkv + 2 * rounds * y + 2 * (rounds - 1) * qkv + 2 * ungrouped;
}

std::string AttentionLayout::description() const {
  using ops::Attention;
  std::string text = to_string(types[Attention::kQueries]);
  if (has(Attention::kKeys)) text += " to " + to_string(types[Attention::kKeys]);
  text += fmt::format(", {} heads, {}", options.heads, options.causal ? "causal" : "full");
  if (geometry.group() > 1) text += fmt::format(", groups of {}", geometry.group());
  if (geometry.window > 0) text += fmt::format(", window {}", geometry.window);
  if (geometry.chunks() > 1) text += fmt::format(", chunks of {}", geometry.chunk);
  if (geometry.sorted || geometry.avoids_self) text += ", hashed";
  if (has(Attention::kLengths)) text += ", padded";
  if (has(Attention::kEdges)) text += ", along edges";
  return text + fmt::format(", dropout {}", options.dropout);
}

void refuse_forced_cudnn(const std::string& obstacle) {
  refuse(R"(cuda.attention is "cudnn", but {}; set it to "auto")", obstacle);
}

}  // namespace lockstep::cuda
