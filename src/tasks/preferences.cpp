// Direct preference optimization (Rafailov et al. 2023). An answer's reward is beta times the amount by which its
// log-probability exceeds that under the reference model, and the chosen answer should get the higher one.

#include <utility>

#include "lockstep/nn/slicing.h"
#include "lockstep/ops/layout.h"
#include "lockstep/ops/views.h"
#include "tasks/objectives.h"
#include "tasks/task_kinds.h"

namespace lockstep {
namespace {

/// f32[N, 1]: the summed loss of each row's labels, which is minus its answer's log-probability.
Value loss_of_answers(const Scope& scope, const TextDecoder& model, Value tokens, Value labels) {
  const Scope at = scope / "loss";
  const Objective of_tokens = token_loss(scope, {model.vocabulary.value()}, model.forward(scope, {tokens}), labels);
  Value joined;
  for (int64_t first = 0; const Value& chunk : of_tokens.row_losses) {
    const Value flat = at.emit(ops::Reshape{{1, chunk.shape().elements()}}, chunk);
    joined = at.emit(ops::Slice{-first, labels.shape().elements()}, flat, joined);
    first += chunk.shape().elements();
  }
  const Value ones = at.emit(ops::Fill{{1, labels.shape()[1]}, 1});
  return at.emit(ops::Linear{}, at.emit(ops::Reshape{labels.shape()}, joined), ones);
}

/// The same for the model as it was when training began, which runs as in evaluation.
Value reference_loss_of_answers(const Scope& scope, const TextDecoder& model, Value tokens, Value labels) {
  Builder& builder = scope.builder();
  const bool training = std::exchange(builder.training, false);
  const std::size_t segments = builder.segments.size();
  builder.builds_reference = true;
  const Value losses = loss_of_answers(scope, model, tokens, labels);
  builder.builds_reference = false;
  builder.segments.resize(segments);  // It has no backward pass.
  builder.training = training;
  return losses;
}

ObjectiveFunction prefer_chosen(const Config& config, const Data& /*data*/) {
  return [config](const Scope& scope, const BatchFields& batch) {
    const TextDecoder& model = *config.model->as<TextDecoder>();
    const Scope at = scope / "loss";
    const auto minus = [&](Value one, Value other) {
      return at.emit(ops::Slice{.length = 1, .factor = -1}, other, one);
    };
    const auto for_both_answers = [&](const auto& loss) {
      const Value chosen = loss(scope, model, batch.at(field::kTokens), batch.at(field::kLabels));
      return std::pair{chosen, loss(scope, model, batch.at(field::kRejectedTokens), batch.at(field::kRejectedLabels))};
    };
    // The reference comes first, so that it runs before the activations of the backward pass pile up.
    const auto [chosen_before, rejected_before] = for_both_answers(reference_loss_of_answers);
    const auto [chosen, rejected] = for_both_answers(loss_of_answers);
    const Value chosen_gain = minus(chosen_before, chosen);
    const Value rejected_gain = minus(rejected_before, rejected);
    const Value margin = nn::scale(at, minus(chosen_gain, rejected_gain), config.train.dpo_beta);

    // -log sigmoid(margin) is the cross-entropy of the logits 0 and margin for the label 1. A tie counts as wrong.
    Objective objective;
    add_cross_entropy(objective, scope, loss_over(2, scope, config), nn::pad(at, margin, 1, 2),
                      batch.at(field::kPreferred));
    objective.metrics.front().name = "reward_accuracy";
    objective.metrics.push_back({"reward_margin", {at.emit(ops::SumRows{}, margin)}});
    return objective;
  };
}

}  // namespace

TaskKind preference_optimization() { return {complete_vocabulary, prefer_chosen}; }

}  // namespace lockstep
