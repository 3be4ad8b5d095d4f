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

/// Each round reads the queries, keys and values, and goes on from the round before. Backward it has two kernels, which
/// both read dy too, and a third comes before all rounds.
int64_t further_bytes_of_attention(bool backward, int64_t rounds, int64_t qkv, int64_t y) {
  if (!backward) return (rounds - 1) * (qkv + 2 * y);
  return (2 * rounds - 1) * qkv + 2 * rounds * y + 2 * (rounds - 1) * qkv;
}

template <class T>
int64_t further_bytes_apart(const T& op, const Types& in) {
  const int64_t rounds = op.pattern.geometry(in[T::kQueries].shape, in[T::kKeys].shape, in[T::kOrder]).rounds;
  const int64_t queries = in[T::kQueries].bytes();
  return further_bytes_of_attention(std::is_same_v<T, ops::AttentionGrad>, rounds,
                                    queries + in[T::kKeys].bytes() + in[T::kValues].bytes(), queries);
}

int64_t further_bytes(const Op& op, const Types& in, const Types& out, const CardTarget& target) {
  using namespace ops;
  if (is_convolution(op)) return bytes_of_copies(ConvolutionLayout(op, in, out));
  if (is_one_of<Linear>(op) && in[Linear::kX].dtype == DType::kBF16) return in[Linear::kBias].bytes();  // Its copy.
  if (is_one_of<SelfAttentionGrad>(op) && !AttentionLayout(op, in, target).obstacle.empty()) {
    return further_bytes_of_attention(/*backward=*/true, 1, out[0].bytes(), in[SelfAttentionGrad::kDy].bytes());
  }
  if (const auto* forward = op.as<Attention>()) return further_bytes_apart(*forward, in);
  if (const auto* backward = op.as<AttentionGrad>()) return further_bytes_apart(*backward, in);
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
