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

struct Attention {
  int64_t heads = 1;
  int64_t kv_heads = heads;  ///< With fewer, groups of queries share a key and a value. That needs `angles`.
  bool causal = false;       ///< A token sees only itself and those before it.
  double dropout = 0;
  Value angles;  ///< Optional: those of rotary positions.
  std::optional<Decoding> decoding;

  int64_t qkv_width(int64_t width) const { return width / heads * (heads + 2 * kv_heads); }
};

/// [N, T, qkv_width(C)] -> [N, T, C]
Value attend(const Scope& scope, Value qkv, const Attention& options);

}  // namespace lockstep::nn
