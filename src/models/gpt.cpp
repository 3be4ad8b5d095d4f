#include "lockstep/models/gpt.h"

#include "lockstep/nn/parameter.h"
#include "lockstep/ops/embedding.h"
#include "lockstep/ops/linear.h"
#include "models/transformer.h"

namespace lockstep::models {

Value gpt(const Scope& scope, Value tokens, const GptConfig& config) {
  constexpr int64_t kVocabularyMultiple = 64;
  const int64_t vocabulary = config.vocabulary.value();
  const Scope embedding = scope / "embedding";
  const Value token_table = nn::parameter(
      embedding / "tokens", {.role = Role::kEmbedding,
                             .shape = {vocabulary, config.width},
                             .init = Init::normal(kDeviation),
                             .storage_shape = Shape{round_up(vocabulary, kVocabularyMultiple), config.width}});

  Value x = add_positions(embedding, embedding.emit(ops::Embedding{}, tokens, token_table));
  x = nn::dropout(embedding / "dropout", x, config.dropout);
  x = transformer(scope, x,
                  {.layers = config.layers,
                   .heads = config.heads,
                   .feed_forward = config.feed_forward,
                   .dropout = config.dropout,
                   .attention_dropout = config.attention_dropout,
                   .causal = true});
  return (scope / "head").emit(ops::Linear{}, x, token_table);
}

}  // namespace lockstep::models
