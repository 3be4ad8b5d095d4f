#include "tasks/objectives.h"

#include "lockstep/models/language_model.h"
#include "lockstep/models/resnet.h"
#include "lockstep/models/seq2seq.h"
#include "lockstep/models/vit.h"
#include "lockstep/ops/cross_entropy.h"
#include "lockstep/ops/layout.h"
#include "lockstep/ops/tokens.h"
#include "lockstep/ops/views.h"

namespace lockstep {
namespace {

using ops::CrossEntropy;

void add_loss(Objective& objective, const Scope& scope, const CrossEntropy& op, Value logits, Value labels) {
  const auto sums = (scope / "loss").emit_all(op, logits, labels);
  objective.loss.push_back(sums[CrossEntropy::kLoss]);
  objective.count.push_back(sums[CrossEntropy::kCount]);
  objective.metrics.front().sum.push_back(sums[CrossEntropy::kCorrect]);
}

/// In even chunks of at most the builder's, so that only one chunk's logits exist at a time.
void add_token_loss(Objective& objective, const Scope& scope, CrossEntropy op, const models::Readout& readout,
                    Value labels) {
  const int64_t tokens = labels.shape().elements();
  const int64_t most = scope.builder().loss_chunk;
  if (most == 0 || most >= tokens || scope.builder().whole_layers)
    return add_loss(objective, scope, op, readout.logits(scope), labels);

  const Scope head = scope / "head";
  const Value x = head.emit(ops::Reshape{{1, tokens, readout.x.shape().back()}}, readout.x);
  labels = head.emit(ops::Reshape{{tokens}}, labels);
  const int64_t chunk = ceil_div(tokens, std::min(kMostChunks, ceil_div(tokens, most)));
  for (; op.first_label < tokens; op.first_label += chunk) {
    scope.segment(Segment::Kind::kRecomputed, [&] {
      const Value some = head.emit(ops::Slice{op.first_label, std::min(chunk, tokens - op.first_label)}, x);
      add_loss(objective, scope, op, readout.logits(scope, some), labels);
    });
  }
}

}  // namespace

ObjectiveFunction classification(const Config& config, Token start) {
  return [model = config.model, smoothing = config.train.label_smoothing, start](const Scope& scope, Value inputs,
                                                                                 Value labels) {
    Objective objective{.metrics = {{"accuracy"}}};
    // Evaluation reports the plain cross-entropy, so that runs with and without smoothing compare.
    CrossEntropy op{.smoothing = scope.training() ? static_cast<float>(smoothing) : 0};
    if (const auto* text = std::get_if<LanguageModelConfig>(&model)) {
      op.classes = text->vocabulary.value();
      const models::Readout readout =
          text->translates()
              ? models::seq2seq(scope, inputs, (scope / "embedding").emit(ops::ShiftTokens{start}, labels), *text)
              : models::language_model(scope, inputs, *text);
      add_token_loss(objective, scope, op, readout, labels);
    } else {
      const auto* vit = std::get_if<VitConfig>(&model);
      op.classes = classifier_of(model)->classes.value();
      add_loss(objective, scope, op,
               vit != nullptr ? models::vit(scope, inputs, *vit)
                              : models::resnet(scope, inputs, std::get<ResNetConfig>(model)),
               labels);
    }
    return objective;
  };
}

}  // namespace lockstep
