#include "tasks/objectives.h"

#include "lockstep/ops/cross_entropy.h"
#include "lockstep/ops/layout.h"
#include "lockstep/ops/views.h"

namespace lockstep {

using ops::CrossEntropy;

Objective token_loss(const Scope& scope, CrossEntropy op, const nn::Readout& readout, Value labels) {
  Objective objective;
  const int64_t tokens = labels.shape().elements();
  const int64_t most = scope.builder().loss_chunk;
  if (most == 0 || most >= tokens || scope.builder().whole_layers) {
    add_cross_entropy(objective, scope, op, readout.logits(scope), labels);
    return objective;
  }

  const Scope head = scope / "head";
  const Value x = head.emit(ops::Reshape{{1, tokens, readout.x.shape().back()}}, readout.x);
  labels = head.emit(ops::Reshape{{tokens}}, labels);
  const int64_t chunk = ceil_div(tokens, std::min(kMostChunks, ceil_div(tokens, most)));
  for (; op.first_label < tokens; op.first_label += chunk) {
    scope.segment(Segment::Kind::kRecomputed, [&] {
      const Value some = head.emit(ops::Slice{op.first_label, std::min(chunk, tokens - op.first_label)}, x);
      add_cross_entropy(objective, scope, op, readout.logits(scope, some), labels);
    });
  }
  return objective;
}

CrossEntropy loss_over(int64_t classes, const Scope& scope, const Config& config) {
  return {classes, scope.training() ? static_cast<float>(config.train.label_smoothing) : 0};
}

void add_cross_entropy(Objective& objective, const Scope& scope, const CrossEntropy& op, Value logits, Value labels) {
  const auto outputs = (scope / "loss").emit_all(op, logits, labels);
  objective.loss.push_back((scope / "loss").emit(ops::SumRows{}, outputs[CrossEntropy::kLoss]));
  objective.row_losses.push_back(outputs[CrossEntropy::kLoss]);
  objective.count.push_back(outputs[CrossEntropy::kCount]);
  if (objective.metrics.empty()) objective.metrics.push_back({"accuracy"});
  objective.metrics.front().sum.push_back(outputs[CrossEntropy::kCorrect]);
}

}  // namespace lockstep
