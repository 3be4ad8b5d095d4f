#include "lockstep/models/prompted_vit.h"

#include "lockstep/models/vit.h"
#include "lockstep/nn/batch.h"
#include "lockstep/nn/layers.h"
#include "lockstep/nn/parameter.h"
#include "lockstep/ops/choosing.h"
#include "lockstep/ops/embedding.h"
#include "lockstep/ops/layout.h"
#include "lockstep/ops/linear.h"
#include "lockstep/ops/pooling.h"
#include "lockstep/ops/views.h"

namespace lockstep::models {
namespace {

const Init kSmall = Init::uniform(0.01);

/// query [N, C] -> the outputs of a TopK over its cosines with the keys. They are in f32, as they lie close together.
std::vector<Value> choose_prompts(const Scope& scope, Value query, const PromptsConfig& prompts) {
  constexpr double kEpsilon = 1e-12;
  const int64_t width = query.shape().back();
  Value keys = nn::parameter(
      scope / "keys", {.role = Role::kEmbedding, .shape = {prompts.pool, width}, .init = kSmall, .in_f32 = true});
  keys = nn::to_unit_rms(scope, keys, width, kEpsilon);
  query = nn::to_unit_rms(scope, scope.emit(ops::Slice{0, width, DType::kF32}, query), width, kEpsilon);
  // Both have a length of sqrt(width).
  const Value products = scope.emit(ops::Linear{}, query, keys);
  const ops::TopK nearest{prompts.chosen, static_cast<float>(-prompts.pull / static_cast<double>(width))};
  return scope.emit_all(nearest, products, nn::real_rows(scope));
}

}  // namespace

Prompted prompted_vit(const Scope& scope, Value images, const VitConfig& config) {
  const PromptsConfig& options = config.prompts.value();
  const Scope prompting = scope / "prompts";
  const int64_t samples = images.shape()[0];
  const int64_t count = options.chosen * options.length;

  const Value tokens = vit_tokens(scope, images, config);
  const Value query = prompting.emit(ops::StopGradient{}, class_token(prompting, vit_blocks(scope, tokens, config)));
  const std::vector<Value> choice = choose_prompts(prompting, query, options);

  Value prompts =
      nn::parameter(prompting / "tokens", {Role::kEmbedding, {options.pool, options.length, config.width}, kSmall});
  prompts = prompting.emit(ops::Reshape{{options.pool, options.length * config.width}}, prompts);
  prompts = prompting.emit(ops::Reshape{{samples, count, config.width}},
                           prompting.emit(ops::Embedding{}, choice[ops::TopK::kColumns], prompts));
  const Value x = vit_blocks(scope, nn::join_tokens(prompting, prompts, tokens), config);

  const Scope pooling = scope / "pool";
  const Value outputs =
      pooling.emit(ops::Reshape{{samples, count, 1, config.width}}, pooling.emit(ops::Slice{0, count}, x));
  const Value logits = nn::linear(scope / "head", pooling.emit(ops::GlobalAveragePool{}, outputs),
                                  {config.classifier.classes.value(), Init::zeros()});
  return {logits, choice[ops::TopK::kSum], choice[ops::TopK::kUses]};
}

}  // namespace lockstep::models
