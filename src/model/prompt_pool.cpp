#include "lockstep/model/prompt_pool.h"

#include "lockstep/model/family.h"
#include "lockstep/nn/batch.h"
#include "lockstep/ops/choosing.h"
#include "lockstep/ops/views.h"

namespace lockstep {

PromptPool::PromptPool(Keys& keys)
    : pool_(keys.integer({"pool", "How many prompts there are"}, 10, {.max = 4096})),
      length_(keys.integer({"length", "The tokens of one prompt"}, 10, {.max = 4096})),
      chosen_(keys.integer({"chosen", "How many prompts an image takes", "4, at most `pool`"},
                           std::min<int64_t>(4, pool_), {.max = 4096})),
      pull_(keys.real({"pull", "The weight of the keys' cosines in the loss"}, 1)) {
  if (chosen_ > pool_)
    refuse("{} must not be above {} ({}), got {}", keys.placed_name("chosen"), keys.name("pool"), pool_, chosen_);
}

Value PromptPool::choose(const Scope& scope, Value query) const {
  constexpr double kEpsilon = 1e-12;
  const int64_t width = query.shape().back();
  const auto declare = [&](const char* name, const Shape& shape, bool in_f32) {
    return nn::parameter(scope / name, {.role = Role::kEmbedding,
                                        .shape = shape,
                                        .init = Init::uniform(0.01),
                                        .in_f32 = in_f32,
                                        .traits = {.is_adapter = true}});
  };
  // The cosines are in f32, as they lie close together. Both vectors have a length of sqrt(width).
  const Value keys = nn::to_unit_rms(scope, declare("keys", {pool_, width}, /*in_f32=*/true), width, kEpsilon);
  const Value unit_query = nn::to_unit_rms(scope, nn::cast(scope, query, DType::kF32), width, kEpsilon);
  const Value products = scope.emit(ops::Linear{}, unit_query, keys);
  const ops::TopK nearest{chosen_, static_cast<float>(-pull_ / static_cast<double>(width))};
  const std::vector<Value> choice = scope.emit_all(nearest, products, nn::real_rows(scope));
  scope.add_loss(choice[ops::TopK::kSum]);
  scope.add_metric("prompt_usage", choice[ops::TopK::kUses]);

  const Value prompts =
      scope.emit(ops::Reshape{{pool_, length_ * width}}, declare("tokens", {pool_, length_, width}, /*in_f32=*/false));
  return scope.emit(ops::Reshape{{query.shape()[0], chosen_ * length_, width}},
                    nn::embed(scope, choice[ops::TopK::kColumns], prompts));
}

}  // namespace lockstep
