#pragma once

#include <optional>

#include "lockstep/graph/scope.h"

namespace lockstep::nn {

/// Where new tokens stand among the earlier ones, whose keys and values each layer keeps. See ops/decoding.h.
struct Decoding {
  Value sequences;  ///< i32[N, T]
  Value positions;  ///< i32[N, T]
  Value owners;     ///< i32[sequences, capacity]
};

/// How attention's vectors are divided. With fewer heads of keys and values, groups of queries share one.
struct Heads {
  int64_t queries = 1;
  int64_t keys = queries;
  int64_t width = 0;  ///< The size of one head's vectors.
};

/// Attention's inputs: queries [N, T, query heads x width], and keys and values [N, S, key heads x width].
struct Qkv {
  /// All three side by side in one tensor, as project_qkv() gives them.
  static Qkv packed(Value qkv) { return {.queries = qkv}; }

  Value queries;
  Value keys;  ///< Left out for hashed attention.
  Value values;
};

/// Locality-sensitive hashing (Kitaev et al. 2020): the keys are the normalised queries, and similar ones are sorted
/// into the same chunk.
struct Hashing {
  int64_t buckets = 2;
  int64_t rounds = 1;
};

/// ops::Attention defines what each option lets a query see.
struct Attention {
  Heads heads;
  bool causal = false;  ///< A token sees only itself and those before it.
  int64_t window = 0;   ///< If not 0, a token sees only so many tokens, itself included.
  int64_t chunk = 0;    ///< If not 0, a token sees only its own chunk of so many tokens, and the neighbouring ones.
  std::optional<Hashing> hashing;
  double dropout = 0;                ///< The dropout rate of the attention weights.
  Value angles;                      ///< Optional: from rotary_angles().
  Value lengths;                     ///< Optional: i32[N], how many of each sample's keys are not padding.
  Value edges;                       ///< Optional: f32[N, S, T], with 0 where a query does not see a key.
  std::optional<Decoding> decoding;  ///< If given, the keys and values go through a cache.
};

/// -> [N, T, query heads x width]
Value attend(const Scope& scope, Qkv qkv, const Attention& options);

/// Cross-attention in decoding. remember() caches the keys and values of an encoder's output, and recall() attends to
/// them. For recall(), `source` has the sequence and the last position of each token's source.
void remember(const Scope& scope, Value keys, Value values, const Heads& heads, const Decoding& source);
Value recall(const Scope& scope, Value queries, const Heads& heads, const Decoding& source);

}  // namespace lockstep::nn
