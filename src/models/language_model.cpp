#include "lockstep/models/language_model.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "lockstep/nn/parameter.h"
#include "lockstep/ops/embedding.h"
#include "lockstep/ops/linear.h"
#include "lockstep/ops/rotary.h"
#include "models/reformer.h"
#include "models/transformer.h"

namespace lockstep::models {
namespace {

/// Llama 3.1 slows down the pairs that turn little within its first context, and leaves those that turn often.
float stretched(float frequency, const RopeScaling& scaling) {
  const double turns = static_cast<double>(scaling.original_context) * frequency / (2 * std::numbers::pi);
  const double kept = std::clamp((turns - scaling.low_turns) / (scaling.high_turns - scaling.low_turns), 0.0, 1.0);
  return static_cast<float>(frequency * std::lerp(1 / scaling.factor, 1.0, kept));
}

ops::RotaryAngles rotary_angles(const LanguageModelConfig& config) {
  ops::RotaryAngles op{static_cast<int>(config.width / config.heads / 2)};
  for (int pair = 0; pair < op.pairs; ++pair) {
    const float frequency =
        1 / std::pow(static_cast<float>(config.rope_base), static_cast<float>(pair) / static_cast<float>(op.pairs));
    op.frequencies.at(pair) = config.rope_scaling ? stretched(frequency, *config.rope_scaling) : frequency;
  }
  return op;
}

}  // namespace

Readout language_model(const Scope& scope, Value tokens, const LanguageModelConfig& config,
                       const std::optional<nn::Decoding>& decoding) {
  if (config.family == LanguageModelConfig::Family::kReformer) return reformer(scope, tokens, config, decoding);

  const int64_t vocabulary = config.vocabulary.value();
  const Scope embedding = scope / "embedding";
  const Value table = token_table(embedding / "tokens", Role::kEmbedding, vocabulary, config.width);
  const Value places = decoding ? decoding->places : embedding.emit(ops::Iota{tokens.shape()});
  Transformer blocks{.layers = config.layers,
                     .attention = {.heads = config.heads,
                                   .kv_heads = config.kv_heads,
                                   .causal = true,
                                   .dropout = config.attention_dropout,
                                   .decoding = decoding},
                     .feed_forward = config.feed_forward,
                     .dropout = config.dropout,
                     .norm_epsilon = config.norm_epsilon};
  if (config.is_llama()) {
    blocks.attention.angles = embedding.emit(rotary_angles(config), places);
    blocks.activation = Transformer::Activation::kSwiGlu;
    blocks.biases = false;
  }

  Value x = embedding.emit(ops::Embedding{}, tokens, table);
  if (!config.is_llama()) x = add_positions(embedding, x, places, config.max_context);
  x = transformer(scope, nn::dropout(embedding / "dropout", x, config.dropout), blocks);
  return {x, config.tie_embeddings ? table
                                   : token_table(scope / "head" / "weight", Role::kWeight, vocabulary, config.width)};
}

}  // namespace lockstep::models
