#include "tasks/objectives.h"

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

/// Evaluation reports the plain cross-entropy, so that runs with and without smoothing compare.
CrossEntropy loss_over(int64_t classes, const Scope& scope, const Config& config) {
  return {classes, scope.training() ? static_cast<float>(config.train.label_smoothing) : 0};
}

Objective next_token(const Config& config, const Scope& scope, Value inputs, Value labels) {
  const TextDecoder& model = *config.model->as<TextDecoder>();
  return token_loss(scope, loss_over(model.vocabulary.value(), scope, config), model.forward(scope, {inputs}), labels);
}

/// The decoder reads the start token, and then each label but the last.
Objective translation(const Config& config, Token start, const Scope& scope, Value inputs, Value labels) {
  const Translator& model = *config.model->as<Translator>();
  const Value target = (scope / "embedding").emit(ops::ShiftTokens{start}, labels);
  return token_loss(scope, loss_over(model.vocabulary.value(), scope, config), model.forward(scope, inputs, target),
                    labels);
}

Objective image_class(const Config& config, const Scope& scope, Value images, Value labels) {
  Value logits = config.model->as<ImageClassifier>()->classify(scope, images);
  if (scope.training() && config.continual && config.continual->mask_classes) {
    logits = (scope / "loss").emit(ops::KeepGroup{config.continual->tasks}, logits, labels);
  }
  Objective objective;
  add_cross_entropy(objective, scope, loss_over(logits.shape().back(), scope, config), logits, labels);
  return objective;
}

}  // namespace

ObjectiveFunction objective_of(const Config& config, Token start) {
  switch (config.family->kind) {
    case ModelKind::kImageClassifier:
      return std::bind_front(image_class, config);
    case ModelKind::kTextDecoder:
      return std::bind_front(next_token, config);
    case ModelKind::kTranslator:
      return std::bind_front(translation, config, start);
    case ModelKind::kGraphSearcher:
      return graph_search(std::dynamic_pointer_cast<const GraphSearcher>(config.model),
                          std::get<SearchGraphsConfig>(config.data));
  }
  fail("{} is of no kind that has a task", config.family->name);
}

void add_cross_entropy(Objective& objective, const Scope& scope, const CrossEntropy& op, Value logits, Value labels) {
  const auto outputs = (scope / "loss").emit_all(op, logits, labels);
  objective.loss.push_back((scope / "loss").emit(ops::SumRows{}, outputs[CrossEntropy::kLoss]));
  objective.count.push_back(outputs[CrossEntropy::kCount]);
  if (objective.metrics.empty()) objective.metrics.push_back({"accuracy"});
  objective.metrics.front().sum.push_back(outputs[CrossEntropy::kCorrect]);
}

}  // namespace lockstep
