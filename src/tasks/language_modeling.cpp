// A text decoder learns each token from those before it.

#include "tasks/objectives.h"
#include "tasks/task_kinds.h"

namespace lockstep {
namespace {

ObjectiveFunction next_token(const Config& config, const Data& /*data*/) {
  return [config](const Scope& scope, const BatchFields& batch) {
    const TextDecoder& model = *config.model->as<TextDecoder>();
    const nn::Readout readout = model.forward(scope, {batch.at(field::kTokens)});
    return token_loss(scope, loss_over(model.vocabulary.value(), scope, config), readout, batch.at(field::kLabels));
  };
}

}  // namespace

// Tokens that were added to a tokenizer may lie beyond the model's table. Fine-tuning gives them rows, and any other
// job can do without them as long as the text does not use them.
std::vector<Setting> complete_vocabulary(const Config& config, const Data& data) {
  std::optional<int64_t> stated = config.model->as<TextModel>()->vocabulary;
  const bool lacks_only_added = stated && *stated < data.classes && *stated >= data.classes - data.text.added_tokens;
  if (lacks_only_added && config.pretrained) stated = data.classes;
  const bool can_do_without = lacks_only_added && data.text.highest_token < stated;
  std::vector settings{enough_classes("model.vocabulary", stated, can_do_without ? *stated : data.classes)};
  if (config.value("model.lora.tokens") == "auto") {
    const bool grows = config.model->as<TextModel>()->vocabulary < stated &&
                       data.text.highest_token >= config.model->as<TextModel>()->vocabulary;
    if (grows || data.text.has_new_tokens) settings.push_back({"model.lora.tokens", true});
  }
  return settings;
}

TaskKind language_modeling() { return {complete_vocabulary, next_token}; }

}  // namespace lockstep
