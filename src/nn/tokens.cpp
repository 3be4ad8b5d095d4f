#include "lockstep/nn/tokens.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "lockstep/nn/parameter.h"
#include "lockstep/nn/slicing.h"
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

/// The share of a pair's frequency that is not slowed.
double unscaled_share(const Rope& rope, int pair, int pairs, float frequency) {
  const Rope::Scaling& scaling = rope.scaling.value();
  const double turns_at_frequency_one = static_cast<double>(scaling.original_context) / (2 * std::numbers::pi);
  if (scaling.type == Rope::Scaling::Type::kLinear) return 0;
  if (scaling.type == Rope::Scaling::Type::kLlama3) {
    const double turns = turns_at_frequency_one * frequency;
    return std::clamp((turns - scaling.low_turns) / (scaling.high_turns - scaling.low_turns), 0.0, 1.0);
  }
  const auto pair_with = [&](double turns) {
    return pairs * std::log(turns_at_frequency_one / turns) / std::log(rope.base);
  };
  const double first = std::max(std::floor(pair_with(scaling.high_turns)), 0.0);
  const double last = std::min(std::ceil(pair_with(scaling.low_turns)), 2.0 * pairs - 1);
  return 1 - std::clamp((pair - first) / (last == first ? 0.001 : last - first), 0.0, 1.0);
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

Value rotary_angles(const Scope& scope, Value positions, const Rope& rope, int64_t head_width, double score_factor) {
  ops::RotaryAngles op{static_cast<int>(head_width / 2)};
  for (int pair = 0; pair < op.pairs; ++pair) {
    const float frequency =
        1 / std::pow(static_cast<float>(rope.base), static_cast<float>(pair) / static_cast<float>(op.pairs));
    op.frequencies.at(pair) =
        rope.scaling ? static_cast<float>(frequency * std::lerp(1 / rope.scaling->factor, 1.0,
                                                                unscaled_share(rope, pair, op.pairs, frequency)))
                     : frequency;
  }
  // Both the queries and the keys are multiplied by the cosines and sines.
  const double factor = std::sqrt(score_factor) * (rope.scaling ? rope.scaling->attention_factor : 1);
  return scale(scope, scope.emit(op, positions), factor);
}

}  // namespace lockstep::nn
