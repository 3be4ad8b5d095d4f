// A translator learns a sentence's translation.

#include "lockstep/ops/tokens.h"
#include "tasks/objectives.h"
#include "tasks/task_kinds.h"

namespace lockstep {
namespace {

/// The decoder reads the start token, and then each label but the last.
ObjectiveFunction next_target_token(const Config& config, const Data& data) {
  return [config, start = data.text.start_token](const Scope& scope, const BatchFields& batch) {
    const Translator& model = *config.model->as<Translator>();
    const Value labels = batch.at(field::kLabels);
    const Value target = (scope / "embedding").emit(ops::ShiftTokens{start}, labels);
    const nn::Readout readout = model.forward(scope, batch.at(field::kTokens), target);
    return token_loss(scope, loss_over(model.vocabulary.value(), scope, config), readout, labels);
  };
}

}  // namespace

TaskKind translation() { return {complete_vocabulary, next_target_token}; }

}  // namespace lockstep
