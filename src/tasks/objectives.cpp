#include "tasks/objectives.h"

#include "lockstep/models/language_model.h"
#include "lockstep/models/prompted_vit.h"
#include "lockstep/models/resnet.h"
#include "lockstep/models/seq2seq.h"
#include "lockstep/models/vit.h"
#include "lockstep/ops/choosing.h"
#include "lockstep/ops/cross_entropy.h"
#include "lockstep/ops/layout.h"
#include "lockstep/ops/tokens.h"
#include "lockstep/ops/views.h"
#include "tasks/graph_search.h"

namespace lockstep {
namespace {

using ops::CrossEntropy;

/// In even chunks of at most the builder's, so that only one chunk's logits exist at a time.
void add_token_loss(Objective& objective, const Scope& scope, CrossEntropy op, const models::Readout& readout,
                    Value labels) {
  const int64_t tokens = labels.shape().elements();
  const int64_t most = scope.builder().loss_chunk;
  if (most == 0 || most >= tokens || scope.builder().whole_layers)
    return add_cross_entropy(objective, scope, op, readout.logits(scope), labels);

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
}

/// Evaluation reports the plain cross-entropy, so that runs with and without smoothing compare.
CrossEntropy loss_over(int64_t classes, const Scope& scope, const Config& config) {
  return {classes, scope.training() ? static_cast<float>(config.train.label_smoothing) : 0};
}

Objective next_token(const Config& config, Token start, const Scope& scope, Value inputs, Value labels) {
  const auto& model = std::get<LanguageModelConfig>(config.model);
  const models::Readout readout =
      model.translates()
          ? models::seq2seq(scope, inputs, (scope / "embedding").emit(ops::ShiftTokens{start}, labels), model)
          : models::language_model(scope, inputs, model);
  Objective objective;
  add_token_loss(objective, scope, loss_over(model.vocabulary.value(), scope, config), readout, labels);
  return objective;
}

Objective image_class(const Config& config, const Scope& scope, Value images, Value labels) {
  const auto* vit = std::get_if<VitConfig>(&config.model);
  const models::Prompted prompted =
      has_prompts(config.model) ? models::prompted_vit(scope, images, *vit) : models::Prompted{};
  Value logits = prompted.logits;
  if (!logits)
    logits = vit != nullptr ? models::vit(scope, images, *vit)
                            : models::resnet(scope, images, std::get<ResNetConfig>(config.model));
  if (scope.training() && config.continual && config.continual->mask_classes) {
    logits = (scope / "loss").emit(ops::KeepGroup{config.continual->tasks}, logits, labels);
  }

  Objective objective;
  add_cross_entropy(objective, scope, loss_over(logits.shape().back(), scope, config), logits, labels);
  if (prompted.uses) objective.metrics.push_back({kPromptUsage, {prompted.uses}});
  if (prompted.pull && scope.training()) objective.loss.push_back(prompted.pull);
  return objective;
}

}  // namespace

ObjectiveFunction objective_of(const Config& config, Token start) {
  if (const auto* model = std::get_if<GraphTransformerConfig>(&config.model))
    return graph_search(*model, std::get<SearchGraphsConfig>(config.data));
  if (classifier_of(config.model) != nullptr) return std::bind_front(image_class, config);
  return std::bind_front(next_token, config, start);
}

void add_cross_entropy(Objective& objective, const Scope& scope, const CrossEntropy& op, Value logits, Value labels) {
  const auto sums = (scope / "loss").emit_all(op, logits, labels);
  objective.loss.push_back(sums[CrossEntropy::kLoss]);
  objective.count.push_back(sums[CrossEntropy::kCount]);
  if (objective.metrics.empty()) objective.metrics.push_back({"accuracy"});
  objective.metrics.front().sum.push_back(sums[CrossEntropy::kCorrect]);
}

}  // namespace lockstep
