#pragma once

#include "lockstep/nn/attention.h"
#include "lockstep/nn/readout.h"

/// How tokens enter and leave a model of text.
namespace lockstep::nn {

/// The standard deviation with which a Transformer's weights start.
constexpr double kDeviation = 0.02;

/// The parameters' names are fixed, because tying, growing and model.embedding_file go by them.
inline const std::string kTokenTable = "embedding.tokens";
inline const std::string kOutputTable = "head.weight";

struct Tokens {
  /// i32[N, T]: each token's position in its text.
  Value positions(const Scope& scope) const;

  Value ids;                         ///< i32[N, T], negative where they are padding.
  std::optional<Decoding> decoding;  ///< Given where the tokens continue those in a cache.
};

/// The token embeddings, [vocabulary, width] with rows of padding. `model` is the outermost scope.
Value token_table(const Scope& model, int64_t vocabulary, int64_t width);
/// The weight of an output layer that is not tied to the token table, in the same shape.
Value output_table(const Scope& model, int64_t vocabulary, int64_t width, Init init = Init::normal(kDeviation));

/// ids i32[N, T] -> their rows of the table, [N, T, width], added to the optional `addend`.
Value embed(const Scope& scope, Value ids, Value table, Value addend = {});

/// Adds to x [N, T, C] a learned vector for each token's position, i32[N, T], which is below `position_count`.
Value add_positions(const Scope& scope, Value x, Value positions, int64_t position_count);

/// Rotary position embeddings (Su et al. 2021).
struct Rope {
  /// Stretches the positions for a longer context. A pair of elements that turns fewer than `low_turns` times within
  /// the original context is slowed by `factor`, one that turns more than `high_turns` times is not, and the rest lie
  /// between: in proportion to their turns for Llama 3, and to their index for YaRN (Peng et al. 2023). Linear scaling
  /// slows every pair in full.
  struct Scaling {
    enum class Type : std::uint8_t { kLlama3, kYarn, kLinear };

    Type type = Type::kLlama3;
    double factor = 1;
    double low_turns = 0;
    double high_turns = 0;
    int64_t original_context = 0;
    double attention_factor = 1;  ///< Multiplies the queries and the keys.
  };

  double base = 0;
  std::optional<Scaling> scaling;
};

/// positions i32[N, T] -> Attention::angles, with which attention's scores are also multiplied by `score_factor`.
Value rotary_angles(const Scope& scope, Value positions, const Rope& rope, int64_t head_width, double score_factor = 1);

}  // namespace lockstep::nn
