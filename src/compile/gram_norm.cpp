// A batch norm after y = x W', for x [n, w] and W [C, w], needs y only for its statistics, and those follow from x's
// mean m and covariance S. So neither y nor its gradient has to exist, and they are a ResNet's widest tensors.
//
//     s = 1 / sqrt(rowsum(W S * W) + epsilon)      a = gain * s      F = diag(a) W
//     out = relu(x F' + (bias - F m) + residual)
//
// With g the gradient that the ReLU lets through:
//
//     dbias = colsum(g)        G = g'x - dbias m'        dgain = s * rowsum(G * W)        b = -a * s * dgain / n
//     dW = diag(a) G + n diag(b) W S                     M = W' diag(b) W
//     dx = g F + x M - (dbias / n) F - m M

#include <optional>

#include "compile/passes.h"
#include "lockstep/ops/batch_norm.h"
#include "lockstep/ops/convolution.h"
#include "lockstep/ops/gram.h"
#include "lockstep/ops/linear.h"
#include "lockstep/ops/pooling.h"

namespace lockstep {
namespace {

using ops::BatchNorm, ops::BatchNormGradInput, ops::BatchNormGradSums, ops::Convolution, ops::FoldNorm;

/// With fewer rows for each channel, the products of the small matrices cost more than the passes over y.
constexpr int64_t kFewestRowsOfAChannel = 32;

struct ConvolutionAndNorm {
  const Node& convolution;
  const Node& norm;
  /// The nodes of the backward pass. All are null for a forward pass that is computed again later.
  const Node* sums = nullptr;
  const Node* norm_gradient = nullptr;
  const Node* weight_gradient = nullptr;
  const Node* input_gradient = nullptr;
};

/// Whether padded samples are zero in x, and their gradient is ignored. Both hold for a batch norm's output.
bool comes_from_batch_norm(const Rewriter& graph, const Value& x) {
  const Node& node = graph.producer(x);
  return is_one_of<BatchNorm>(node.op) ||
         (is_one_of<ops::MaxPool>(node.op) && is_one_of<BatchNorm>(graph.producer(node.inputs[0]).op));
}

std::optional<ConvolutionAndNorm> match_gram_norm(const Rewriter& graph, const Node& norm) {
  if (!is_one_of<BatchNorm>(norm.op)) return {};
  const Value y = norm.inputs[BatchNorm::kX];
  ConvolutionAndNorm found{graph.producer(y), norm};
  const auto* convolution = found.convolution.op.as<Convolution>();
  if (convolution == nullptr || convolution->window.size != 1 || convolution->window.padding != 0) return {};
  const Value x = found.convolution.inputs[Convolution::kX];
  const int64_t channels = y.shape().back();
  const bool pays = channels >= 2 * x.shape().back() && y.shape().rows() >= kFewestRowsOfAChannel * channels;
  // M is of the order of a gradient over the root of n, which f16 would round to zero.
  if (!pays || y.dtype() == DType::kF16 || !comes_from_batch_norm(graph, x)) return {};
  if (graph.uses(y) == 1) return found;

  found.sums = graph.reader<BatchNormGradSums>(y, BatchNormGradSums::kX);
  found.norm_gradient = graph.reader<BatchNormGradInput>(y, BatchNormGradInput::kX);
  if (graph.uses(y) != 3 || found.sums == nullptr || found.norm_gradient == nullptr) return {};
  const Value dy = found.norm_gradient->outputs.front();
  found.weight_gradient = graph.reader<ops::ConvolutionGradWeight>(dy, ops::ConvolutionGradWeight::kDy);
  found.input_gradient = graph.reader<ops::ConvolutionGradInput>(dy, ops::ConvolutionGradInput::kDy);
  if (graph.uses(dy) != 2 || found.weight_gradient == nullptr || found.input_gradient == nullptr) return {};
  return found;
}

class GramNorm {
 public:
  GramNorm(Rewriter& graph, const ConvolutionAndNorm& found) : graph_(graph), found_(found) {}

  void add_forward(const Emitter& emit) {
    x_ = found_.convolution.inputs[Convolution::kX];
    if (window_.stride > 1) {
      // Pooling over single pixels only subsamples.
      const std::vector<Value> picked = emit.all(ops::MaxPool{window_}, x_);
      x_ = picked[ops::MaxPool::kY];
      winners_ = picked[ops::MaxPool::kWinners];
    }
    const Value sums = emit(ops::ColumnSum{}, x_);
    const Value gram = emit(ops::LinearGradWeight{}, x_, x_);
    const std::vector<Value> moments =
        emit.all(ops::Covariance{pixels_}, gram, sums, found_.convolution.inputs[Convolution::kWeight], real_rows_);
    mean_ = moments[ops::Covariance::kMean];
    weight_ = moments[ops::Covariance::kWideWeight];
    projected_ = emit(ops::Linear{}, weight_, moments[ops::Covariance::kCovariance]);

    const Node& norm = found_.norm;
    const BatchNorm& options = *norm.op.as<BatchNorm>();
    folded_ = emit.all(FoldNorm{pixels_, options.epsilon, x_.dtype()}, weight_, projected_, mean_, real_rows_,
                       norm.inputs[BatchNorm::kGain], norm.inputs[BatchNorm::kBias]);
    graph_.stand_in(folded_[FoldNorm::kStatistics], norm.outputs[BatchNorm::kStatistics]);
    graph_.stand_in(folded_[FoldNorm::kMoments], norm.outputs[BatchNorm::kMoments]);
    if (graph_.uses(norm.outputs[BatchNorm::kY]) == 0 && !options.relu) return;

    const auto multiply = [&](auto op) {
      return emit(op, x_, folded_[FoldNorm::kFolded], folded_[FoldNorm::kShift], norm.inputs[BatchNorm::kResidual]);
    };
    const Value out = options.relu ? multiply(ops::ActivatedLinear{}) : multiply(ops::Linear{});
    graph_.stand_in(emit(ops::ClearPadding{}, out, real_rows_), norm.outputs[BatchNorm::kY]);
  }

  void add_backward(const Emitter& emit) {
    using ops::FoldNormGrad;
    const auto [g, sums] = gate(emit);
    const Value product = emit(ops::LinearGradWeight{}, g, x_);
    const std::vector<Value> gradients =
        emit.all(FoldNormGrad{pixels_}, weight_, projected_, mean_, real_rows_, found_.norm.inputs[BatchNorm::kGain],
                 folded_[FoldNorm::kStatistics], product, sums);
    graph_.stand_in(gradients[FoldNormGrad::kDweight], found_.weight_gradient->outputs.front());
    graph_.stand_in(gradients[FoldNormGrad::kDgain], found_.sums->outputs[BatchNormGradSums::kDgain]);
    graph_.stand_in(gradients[FoldNormGrad::kDbias], found_.sums->outputs[BatchNormGradSums::kDbias]);

    const Value matrix = emit(ops::LinearGradWeight{}, gradients[FoldNormGrad::kSloped], weight_);
    const std::vector<Value> layer =
        emit.all(ops::StatisticsGrad{pixels_}, matrix, folded_[FoldNorm::kFolded], mean_, real_rows_, sums);
    Value dx = emit(ops::Linear{}, x_, layer[ops::StatisticsGrad::kRounded], layer[ops::StatisticsGrad::kShift]);
    dx = emit(ops::LinearGradInput{}, g, folded_[FoldNorm::kFolded], dx);
    const Value old_dx = found_.input_gradient->outputs.front();
    graph_.stand_in(winners_ ? emit(ops::MaxPoolGrad{window_, old_dx.shape()}, dx, winners_) : dx, old_dx);
  }

 private:
  /// g, which is zero in padded samples, and its column sums.
  std::pair<Value, Value> gate(const Emitter& emit) const {
    using Sums = BatchNormGradSums;
    const Node& old = *found_.sums;
    const bool relu = found_.norm.op.as<BatchNorm>()->relu;
    const Value dy = old.inputs[Sums::kDy];
    // A shortcut's gradient is the g of its block's last norm.
    const Node& source = graph_.producer(dy);
    if (!relu && !old.outputs[Sums::kGated] && is_one_of<Sums>(source.op)) return {dy, source.outputs[Sums::kDbias]};

    const Value out = relu ? found_.norm.outputs[BatchNorm::kY] : Value{};
    const std::vector<Value> gated = emit.all(Sums{.has_residual = true}, dy, Value{}, Value{}, real_rows_, out,
                                              Value{}, Value{}, old.inputs[Sums::kSummand]);
    if (old.outputs[Sums::kGated]) graph_.stand_in(gated[Sums::kGated], old.outputs[Sums::kGated]);
    return {gated[Sums::kGated], gated[Sums::kDbias]};
  }

  Rewriter& graph_;
  const ConvolutionAndNorm& found_;
  const ops::Window window_ = found_.convolution.op.as<Convolution>()->window;
  const Value real_rows_ = found_.norm.inputs[BatchNorm::kRealRows];
  const int64_t pixels_ = found_.norm.inputs[BatchNorm::kX].shape()[1] * found_.norm.inputs[BatchNorm::kX].shape()[2];
  Value x_;
  Value winners_;
  Value mean_;
  Value weight_;
  Value projected_;
  std::vector<Value> folded_;  // FoldNorm's outputs.
};

}  // namespace

void normalize_by_gram_matrix(Rewriter& graph) {
  for (const Node& node : graph.nodes()) {
    const std::optional<ConvolutionAndNorm> found = match_gram_norm(graph, node);
    if (!found) continue;
    GramNorm rewritten(graph, *found);
    graph.replace(node, [&](const Emitter& emit) { rewritten.add_forward(emit); });
    if (found->sums != nullptr) graph.replace(*found->sums, [&](const Emitter& emit) { rewritten.add_backward(emit); });
    graph.remove({&found->convolution, found->norm_gradient, found->weight_gradient, found->input_gradient});
  }
}

}  // namespace lockstep
