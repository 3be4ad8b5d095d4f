// A text encoder learns each text's label.

#include "tasks/objectives.h"
#include "tasks/task_kinds.h"

namespace lockstep {
namespace {

std::vector<Setting> complete_encoder(const Config& config, const Data& data) {
  const TextEncoder& stated = *config.model->as<TextEncoder>();
  const std::vector<std::string>& names = stated.class_names.empty() ? data.text.class_names : stated.class_names;
  return {enough_classes("model.classes", stated.classes, std::max(data.classes, std::ssize(names))),
          {"model.class_names", names},
          enough_classes("model.vocabulary", stated.vocabulary, data.text.vocabulary)};
}

ObjectiveFunction class_of_text(const Config& config, const Data& /*data*/) {
  return [config](const Scope& scope, const BatchFields& batch) {
    const Value logits = config.model->as<TextEncoder>()->classify(scope, batch.at(field::kTokens));
    Objective objective{.logits = logits};
    add_cross_entropy(objective, scope, loss_over(logits.shape().back(), scope, config), logits,
                      batch.at(field::kLabels));
    return objective;
  };
}

}  // namespace

TaskKind text_classification() { return {complete_encoder, class_of_text}; }

}  // namespace lockstep
