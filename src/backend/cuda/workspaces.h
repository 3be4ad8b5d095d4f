#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>

#include "lockstep/backend/cuda/target.h"
#include "lockstep/ops/all.h"

/// How ops use their workspaces. The sizes follow from shapes alone, so that planning needs no card; a library's engine
/// has to fit what is set aside for it.
namespace lockstep::cuda {

/// An H100's multiprocessors. Sums are split by this number on every card, so their bits do not depend on the card.
constexpr int kMultiprocessors = 132;
constexpr int kWarp = 32;
constexpr int kPackBytes = 16;

/// The blocks of a sum down a matrix's columns. All run at once, and each leaves a partial sum for its columns.
constexpr int kColumnBlocks = 2 * kMultiprocessors;

/// The workspace for the partial sums of two sums down the columns. A block has at most a warp's width of bf16 packs.
inline int64_t column_sums_bytes(const Shape& matrix) {
  constexpr int64_t kColumnsOfABlock = kWarp * kPackBytes / 2;
  return 2 * size_of(DType::kF32) * std::min(matrix.elements(), kColumnBlocks * kColumnsOfABlock + matrix.back());
}

/// LayerNormGrad's blocks are narrow, so it has more of them. Each leaves three partial sums for each column.
inline int64_t norm_gradient_blocks(const Shape& x) {
  constexpr int64_t kFewestRows = 16;
  return std::min<int64_t>(4 * kMultiprocessors, ceil_div(x.rows(), kFewestRows));
}

/// The blocks of the gradient norm, each of which leaves a double.
constexpr int kNormBlocks = 8 * kMultiprocessors;

/// EmbeddingGrad's index has a line of this many words for each row of the table: a bit for each warp's worth of ids.
inline int64_t embedding_index_words(int64_t ids) { return ceil_div(ids, kWarp * kWarp); }

/// Adafactor keeps its scales, two doubles for each row of the matrix, and the columns' partial sums.
struct AdafactorLayout {
  static constexpr int64_t kRowSumsOffset = 256;

  explicit AdafactorLayout(const Shape& matrix)
      : partials_offset(kRowSumsOffset + 2 * matrix[0] * int64_t{sizeof(double)}),
        bytes(partials_offset + column_sums_bytes(matrix)) {}

  int64_t partials_offset;
  int64_t bytes;
};

/// cuBLASLt takes the bias in the type of the result, so the workspace starts with a copy of it.
struct LinearLayout {
  LinearLayout(const Types& inputs, const Types& outputs);

  int64_t engine_offset;
  int64_t engine_bytes;
};

/// The three convolutions relate the same three tensors. cuDNN gets each with its channels padded to a whole pack, and
/// in the activations' type; one that is not like that already has a copy in the workspace.
struct ConvolutionLayout {
  enum Role : std::uint8_t { kX, kWeight, kY, kRoles };

  struct Operand {
    int slot = 0;  ///< The index among the op's inputs. The result has none.
    TensorType type;
    TensorType padded;
    int64_t copy_offset = 0;

    bool needs_copy() const { return padded != type; }
  };

  /// `op` is a Convolution or one of its gradients.
  ConvolutionLayout(const Op& op, const Types& inputs, const Types& outputs);

  /// The two operands that are not the result, in the order in which both libraries take them.
  Role left() const { return result == kY ? kX : kY; }
  Role right() const { return result == kWeight ? kX : kWeight; }
  /// The terms of each element of the result, those in the padding included.
  int64_t depth() const;

  ops::Window window;
  Role result = kY;
  std::array<Operand, kRoles> operands;
  int64_t engine_offset = 0;
  int64_t engine_bytes = 0;
};

/// One pass of attention. cuDNN computes it in pieces of one shape, each of which is either some whole samples or some
/// groups of heads of one sample. Most problems are a single piece.
///
/// For cuDNN, the workspace holds a header for each piece, and then the engine's own memory, which the pieces use in
/// turn. A header has the seed and offset of dropout, and the lengths of the queries and of the keys. Our own kernel
/// keeps a float for each query in the workspace instead, and in the backward pass then each query head's gradients of
/// grouped keys and values.
struct AttentionLayout {
  static constexpr int64_t kQueryLengthsOffset = 256;

  struct PieceStart {
    int64_t sample = 0;
    int64_t kv_head = 0;
  };

  /// `op` is an Attention or its gradient.
  AttentionLayout(const Op& op, const Types& inputs, const CardTarget& target);

  bool has(ops::Attention::Input input) const { return types[input].present(); }
  DType dtype() const { return types[ops::Attention::kQueries].dtype; }
  /// The elements between one token and the next, among the queries and among the keys or the values.
  int64_t query_stride() const { return types[ops::Attention::kQueries].shape.back(); }
  int64_t key_stride() const {
    return has(ops::Attention::kKeys) ? types[ops::Attention::kKeys].shape.back() : query_stride();
  }
  int64_t pieces() const;
  /// Where the pieces do not divide the samples or the heads, the last piece starts early, and overwrites some results
  /// of the one before. So one engine serves all pieces.
  PieceStart start_of(int64_t index) const;
  int64_t workspace_bytes() const;
  /// See KernelNeeds.
  int64_t extra_traffic() const;
  /// The shapes and the options, in the same words for both passes.
  std::string description() const;

  bool backward;
  ops::AttentionOptions options;
  Types types;  ///< The forward pass's inputs.
  formulas::AttentionGeometry geometry;
  formulas::AttentionGeometry piece;  ///< The problem that cuDNN's engine is given.
  std::string obstacle;               ///< Why no version of cuDNN gets this pass. Empty if cuDNN may get it.
  int64_t key_lengths_offset = 0;     ///< Within a header.
  int64_t header_bytes = 0;
  int64_t engine_offset = 0;
  int64_t engine_bytes = 0;
};

[[noreturn]] void refuse_forced_cudnn(const std::string& obstacle);

template <class T>
concept LinearOp =
    OneOf<T, ops::Linear, ops::ActivatedLinear, ops::LinearGradInput, ops::LinearGradWeight, ops::Fp8Product>;
/// The ops of which neighbours in a program are one launch.
template <class T>
concept JoinedOp = OneOf<T, ops::Sgd, ops::Adam, ops::RunningAverage>;
template <class T>
concept ConvolutionOp = OneOf<T, ops::Convolution, ops::ConvolutionGradInput, ops::ConvolutionGradWeight>;
template <class T>
concept AttentionOp = OneOf<T, ops::Attention, ops::AttentionGrad>;

inline bool is_linear(const Op& op) {
  return is_one_of<ops::Linear, ops::ActivatedLinear, ops::LinearGradInput, ops::LinearGradWeight, ops::Fp8Product>(op);
}
inline bool is_joined(const Op& op) { return is_one_of<ops::Sgd, ops::Adam, ops::RunningAverage>(op); }
inline bool is_attention(const Op& op) { return is_one_of<ops::Attention, ops::AttentionGrad>(op); }
inline bool is_convolution(const Op& op) {
  return is_one_of<ops::Convolution, ops::ConvolutionGradInput, ops::ConvolutionGradWeight>(op);
}

}  // namespace lockstep::cuda
