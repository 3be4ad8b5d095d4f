#include "models/parts.h"

#include "lockstep/nn/parameter.h"
#include "lockstep/ops/elementwise.h"
#include "lockstep/ops/embedding.h"

namespace lockstep::models {

Value token_table(const Scope& scope, Role role, int64_t vocabulary, int64_t width) {
  constexpr int64_t kVocabularyMultiple = 64;
  return nn::parameter(scope, {.role = role,
                               .shape = {vocabulary, width},
                               .init = Init::normal(kDeviation),
                               .storage_shape = Shape{round_up(vocabulary, kVocabularyMultiple), width}});
}

Value add_positions(const Scope& scope, Value x, Value places, int64_t place_count) {
  const Value table =
      nn::parameter(scope / "positions", {Role::kEmbedding, {place_count, x.shape().back()}, Init::normal(kDeviation)});
  return scope.emit(ops::Add{}, x, scope.emit(ops::Embedding{}, places, table));
}

}  // namespace lockstep::models
