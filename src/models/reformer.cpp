#include "models/reformer.h"

#include "lockstep/nn/layers.h"
#include "lockstep/nn/parameter.h"
#include "lockstep/ops/elementwise.h"
#include "lockstep/ops/embedding.h"
#include "lockstep/ops/tokens.h"
#include "models/parts.h"
#include "models/sublayers.h"

namespace lockstep::models {
namespace {

/// Places i32[N, T] -> [N, T, width]. They lie in a grid, and the vectors of a place's row and column stand side by
/// side, so the tables grow with the root of the length.
Value axial_positions(const Scope& scope, Value places, const LanguageModelConfig& config) {
  const std::vector<int64_t>& grid = config.axial_shape;
  const auto coordinates = scope.emit_all(ops::GridPlaces{static_cast<std::int32_t>(grid[1])}, places);
  const auto look_up = [&](const char* name, int axis, int64_t width) {
    const Value table = nn::parameter(scope / name, {Role::kEmbedding, {grid[axis], width}, Init::normal(kDeviation)});
    return scope.emit(ops::Embedding{}, coordinates[axis], table);
  };
  const Value of_row = look_up("rows", 0, config.axial_row_width);
  const Value of_column = look_up("columns", 1, config.width - config.axial_row_width);
  return nn::concatenate(scope, {of_row, of_column});
}

}  // namespace

Readout reformer(const Scope& scope, Value tokens, const LanguageModelConfig& config,
                 const std::optional<nn::Decoding>& decoding) {
  const Scope embedding = scope / "embedding";
  const Value table = token_table(embedding / "tokens", Role::kEmbedding, config.vocabulary.value(), config.width);
  const Value places = decoding ? decoding->places : embedding.emit(ops::Iota{tokens.shape()});
  const Value lengths = embedding.emit(ops::CountTokens{}, tokens);
  const Value positions = axial_positions(embedding / "positions", places, config);

  const Sublayers sublayers(config, 2 * config.layers);
  nn::ResidualStream stream = sublayers.begin(embedding, embedding.emit(ops::Embedding{}, tokens, table, positions));
  for (int64_t layer = 0; layer < config.layers; ++layer) {
    sublayers.self_attention(block_of(scope, layer), stream, layer,
                             {.causal = true, .lengths = lengths, .decoding = decoding});
    sublayers.feed_forward(block_of(scope, layer), stream);
  }

  Value x = sublayers.norm(scope / "final_norm", stream.side_by_side(scope / "final_norm"));
  const Value weight = token_table(scope / "head" / "weight", Role::kWeight, *config.vocabulary, x.shape().back());
  return {x, weight,
          nn::parameter(scope / "head" / "bias",
                        {Role::kBias, {*config.vocabulary}, Init::zeros(), Shape{weight.shape()[0]}})};
}

}  // namespace lockstep::models
