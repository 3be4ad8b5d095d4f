// The bytes that our kernels move beyond reading each input and writing each output once. What a kernel reads again
// right away comes from the cache and is not counted, and neither is what a library does in its workspace.

#include "backend/cuda/workspaces.h"

namespace lockstep::cuda {
namespace {

/// Each padded copy is written and then read.
int64_t bytes_of_copies(const ConvolutionLayout& layout) {
  int64_t bytes = 0;
  for (const auto& operand : layout.operands) bytes += operand.needs_copy() ? 2 * operand.padded.bytes() : 0;
  return bytes;
}

/// Each round of our own kernel reads the queries, keys and values, and goes on from the round before. Backward it has
/// two kernels, which both read dy too, and a third comes before all rounds.
int64_t further_bytes_of_attention(const AttentionLayout& layout) {
  if (layout.obstacle.empty()) return 0;
  const kernels::AttentionGeometry& geometry = layout.geometry;
  const int64_t rounds = geometry.rounds;
  const int64_t bytes_of_a_head = geometry.samples * geometry.depth * size_of(layout.dtype());
  const int64_t y = geometry.queries * geometry.heads * bytes_of_a_head;
  const int64_t qkv = y + 2 * geometry.keys * geometry.kv_heads * bytes_of_a_head;
  if (!layout.backward) return (rounds - 1) * (qkv + 2 * y);
  const int64_t ungrouped = 2 * geometry.ungrouped_elements() * size_of(layout.dtype());
  return (2 * rounds - 1) * qkv + 2 * rounds * y + 2 * (rounds - 1) * qkv + 2 * ungrouped;
}

int64_t further_bytes(const Op& op, const Types& in, const Types& out, const CardTarget& target) {
  using namespace ops;
  if (is_convolution(op)) return bytes_of_copies(ConvolutionLayout(op, in, out));
  if (is_one_of<Linear>(op) && in[Linear::kX].dtype == DType::kBF16) return in[Linear::kBias].bytes();  // Its copy.
  if (is_attention(op)) return further_bytes_of_attention(AttentionLayout(op, in, target));
  // The columns' moments, the rows' moments and the step each read the gradient, and the last two the weights.
  if (is_one_of<Adafactor>(op)) return 2 * in[Adafactor::kGradient].bytes() + in[Adafactor::kWeight].bytes();
  // Its index is cleared and then read.
  if (const auto* table = op.as<EmbeddingGrad>()) {
    return 2 * i32({table->table_rows, embedding_index_words(in[EmbeddingGrad::kIds].shape.elements())}).bytes();
  }
  return 0;
}

}  // namespace

ops::Cost CardTarget::cost_of(const Op& op, const Types& inputs, const Types& outputs) const {
  ops::Cost cost = ops::cost_of(op, inputs, outputs);
  cost.bytes += further_bytes(op, inputs, outputs, *this);
  return cost;
}

}  // namespace lockstep::cuda
