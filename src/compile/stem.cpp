// A ResNet's first layers, which have its largest images.

#include "lockstep/ops/stem.h"

#include "compile/passes.h"
#include "lockstep/ops/batch_norm.h"
#include "lockstep/ops/convolution.h"
#include "lockstep/ops/pooling.h"
#include "lockstep/ops/views.h"

namespace lockstep {

// cuDNN needs channels in multiples of 8. Padding 3 channels to 8 wastes more of the arithmetic than padding 12 to 16,
// and its fastest engines need 16.
void convolve_squares(Rewriter& graph) {
  using ops::Convolution, ops::ConvolutionGradWeight;
  for (const Node& node : graph.nodes()) {
    const auto* convolution = node.op.as<Convolution>();
    if (convolution == nullptr || convolution->window.stride != 2 || convolution->window.size < 3) continue;
    const Value x = node.inputs[Convolution::kX];
    const Value weight = node.inputs[Convolution::kWeight];
    const Node* gradient = graph.reader<ConvolutionGradWeight>(x, ConvolutionGradWeight::kX);
    if (x.shape().back() > 4 || graph.uses(x) != (gradient != nullptr ? 2 : 1)) continue;

    const int size = (convolution->window.size + 1) / 2;
    const Shape& y = node.outputs.front().shape();
    const int64_t depth = round_up(4 * x.shape().back(), 8);
    Value squares;
    graph.replace(node, [&](const Emitter& emit) {
      squares =
          emit(ops::SpaceToDepth{{y[0], y[1] + size - 1, y[2] + size - 1, depth}, convolution->window.padding}, x);
      const Value filters = emit(ops::SpaceToDepth{{y[3], size, size, depth}}, weight);
      graph.stand_in(emit(Convolution{{size}}, squares, filters), node.outputs.front());
    });
    if (gradient == nullptr) continue;
    graph.replace(*gradient, [&](const Emitter& emit) {
      const Value dfilters = emit(ConvolutionGradWeight{{size}}, gradient->inputs[ConvolutionGradWeight::kDy], squares);
      graph.stand_in(emit(ops::DepthToSpace{weight.shape()}, dfilters), gradient->outputs.front());
    });
  }
}

void pool_while_normalizing(Rewriter& graph) {
  using ops::BatchNorm, ops::BatchNormGradInput, ops::MaxPool, ops::MaxPoolGrad, ops::NormPool;
  using Sums = ops::BatchNormGradSums;
  for (const Node& pool : graph.nodes()) {
    if (!is_one_of<MaxPool>(pool.op)) continue;
    const Node& norm = graph.producer(pool.inputs[MaxPool::kX]);
    const auto* options = norm.op.as<BatchNorm>();
    if (options == nullptr || !options->relu || norm.inputs[BatchNorm::kResidual]) continue;
    const Node* unpool = graph.reader<MaxPoolGrad>(pool.outputs[MaxPool::kWinners], MaxPoolGrad::kWinners);
    if (graph.uses(norm.outputs[BatchNorm::kY]) != 1 || unpool == nullptr) continue;
    const Value dy = unpool->outputs.front();
    const Node* sums = graph.reader<Sums>(dy, Sums::kDy);
    const Node* gradient = graph.reader<BatchNormGradInput>(dy, BatchNormGradInput::kDy);
    if (graph.uses(dy) != 2 || sums == nullptr || gradient == nullptr) continue;

    const ops::Window window = pool.op.as<MaxPool>()->window;
    const Value x = norm.inputs[BatchNorm::kX];
    const Value rows = norm.inputs[BatchNorm::kRealRows];
    const Value gain = norm.inputs[BatchNorm::kGain];
    const Value bias = norm.inputs[BatchNorm::kBias];
    const Value statistics = norm.outputs[BatchNorm::kStatistics];
    std::vector<Value> pooled;
    graph.replace(pool, [&](const Emitter& emit) {
      const Value moments = emit(ops::BatchNormMoments{}, x, rows);
      const Value group = emit(ops::Reshape{{1, 1, moments.shape().back()}}, moments);
      graph.stand_in(emit(ops::MergeMoments{x.shape()[1] * x.shape()[2], options->epsilon}, group), statistics);
      graph.stand_in(moments, norm.outputs[BatchNorm::kMoments]);
      pooled = emit.all(NormPool{window}, x, statistics, rows, gain, bias);
      graph.stand_in(pooled[NormPool::kY], pool.outputs[MaxPool::kY]);
    });
    graph.replace(*sums, [&](const Emitter& emit) {
      const Value dpooled = unpool->inputs[MaxPoolGrad::kDy];
      const std::vector<Value> totals =
          emit.all(Sums{}, dpooled, pooled[NormPool::kWinningX], statistics, rows, Value{}, gain, bias);
      for (const int slot : {Sums::kDgain, Sums::kDbias}) graph.stand_in(totals[slot], sums->outputs[slot]);
      graph.stand_in(emit(ops::NormPoolGrad{window}, dpooled, x, statistics, rows, gain, totals[Sums::kDgain],
                          totals[Sums::kDbias], bias, pooled[NormPool::kWinners]),
                     gradient->outputs.front());
    });
    graph.remove({&norm, unpool, gradient});
  }
}

}  // namespace lockstep
