#include "lockstep/nn/tokens.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "lockstep/nn/parameter.h"
#include "lockstep/ops/elementwise.h"
#include "lockstep/ops/embedding.h"
#include "lockstep/ops/rotary.h"

namespace lockstep::nn {
namespace {

Value table_of_tokens(const Scope& scope, Role role, int64_t vocabulary, int64_t width, Init init) {
  constexpr int64_t kVocabularyMultiple = 64;
  return parameter(scope, {.role = role,
                           .shape = {vocabulary, width},
                           .init = init,
                           .storage_shape = Shape{round_up(vocabulary, kVocabularyMultiple), width},
                           .traits = {.is_head = role == Role::kWeight, .has_token_rows = true}});
}

float stretched(float frequency, const Rope::Scaling& scaling) {
  const double turns = static_cast<double>(scaling.original_context) * frequency / (2 * std::numbers::pi);
  const double kept = std::clamp((turns - scaling.low_turns) / (scaling.high_turns - scaling.low_turns), 0.0, 1.0);
  return static_cast<float>(frequency * std::lerp(1 / scaling.factor, 1.0, kept));
}

}  // namespace

Value Tokens::positions(const Scope& scope) const {
  return decoding ? decoding->positions : scope.emit(ops::Iota{ids.shape()});
}

Value token_table(const Scope& model, int64_t vocabulary, int64_t width) {
  return table_of_tokens(model / kTokenTable, Role::kEmbedding, vocabulary, width, Init::normal(kDeviation));
}

Value output_table(const Scope& model, int64_t vocabulary, int64_t width, Init init) {
  return table_of_tokens(model / kOutputTable, Role::kWeight, vocabulary, width, init);
}

Value embed(const Scope& scope, Value ids, Value table, Value addend) {
  return scope.emit(ops::Embedding{}, ids, table, addend);
}

Value add_positions(const Scope& scope, Value x, Value positions, int64_t position_count) {
  const Value table =
      parameter(scope / "positions", {Role::kEmbedding, {position_count, x.shape().back()}, Init::normal(kDeviation)});
  return scope.emit(ops::Add{}, x, embed(scope, positions, table));
}

Value rotary_angles(const Scope& scope, Value positions, const Rope& rope, int64_t head_width) {
  ops::RotaryAngles op{static_cast<int>(head_width / 2)};
  for (int pair = 0; pair < op.pairs; ++pair) {
    const float frequency =
        1 / std::pow(static_cast<float>(rope.base), static_cast<float>(pair) / static_cast<float>(op.pairs));
    op.frequencies.at(pair) = rope.scaling ? stretched(frequency, *rope.scaling) : frequency;
  }
  return scope.emit(op, positions);
}

}  // namespace lockstep::nn
