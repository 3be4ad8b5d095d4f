#pragma once

#include <optional>

#include "lockstep/graph/scope.h"

namespace lockstep::nn {

/// Where tokens stand that continue earlier ones, whose keys and values each layer keeps. See ops/decoding.h.
struct Decoding {
  Value sequences;  ///< i32[N, T]
  Value places;     ///< i32[N, T]
  Value owners;     ///< i32[sequences, capacity]
};

/// How attention's vectors are divided. With fewer heads of keys and values, groups of queries share one.
struct Heads {
  int64_t queries = 1;
  int64_t keys = queries;
  int64_t width = 0;  ///< Of each.
};

struct Attention {
  Heads heads;
  bool causal = false;  ///< A token sees only itself and those before it.
  double dropout = 0;
  Value angles;  ///< Optional: those of rotary positions. Grouped queries need them.
  std::optional<Decoding> decoding;
};

/// project_qkv()'s output -> [N, T, query heads x width]
Value attend(const Scope& scope, Value qkv, const Attention& options);

/// Which keys a query sees, where they come apart from it. See ops::Attention.
struct Reach {
  int64_t heads = 1;
  bool causal = false;
  Value lengths;      ///< Optional: of the keys.
  Value edges;        ///< Optional.
  int64_t chunk = 0;  ///< 0: all are one.
  std::optional<Decoding> decoding;
};

/// queries [N, T, C], keys and values [N, S, C] -> [N, T, C]
Value attend(const Scope& scope, Value queries, Value keys, Value values, const Reach& reach);

struct Hashing {
  int64_t buckets = 2;
  int64_t rounds = 1;
};

/// Attention by locality-sensitive hashing (Kitaev et al. 2020): the keys are the queries, normalised, and similar ones
/// are brought into the same chunk.
Value attend_hashed(const Scope& scope, Value queries, Value values, const Reach& reach, const Hashing& hashing);

/// For decoding from an encoder's output: the first keeps its keys and values, and the second attends to them. There,
/// `source` has the sequence and the last place of each token's source.
void remember(const Scope& scope, Value keys, Value values, int64_t heads, const Decoding& source);
Value recall(const Scope& scope, Value queries, int64_t heads, const Decoding& source);

}  // namespace lockstep::nn
