#pragma once

#include "lockstep/core/integer.h"

namespace lockstep::formulas {

/// Which queries meet which keys in attention, for all backends. The tokens of each round stand in slots, in their own
/// order or a sorted one, and the slots are cut into chunks. Attention over everything is one round of one chunk.
struct AttentionGeometry {
  /// The log-sum-exp of a query that has seen no key. It is finite, so that no check takes it for divergence.
  static constexpr float kSawNothing = -1e30F;

  /// Neighbouring slots, counted through all rounds.
  struct Slots {
    int64_t first = 0;
    int64_t count = 0;
  };

  /// How many query heads share a head of keys and values.
  KERNEL_FN int64_t group() const { return heads / kv_heads; }
  /// The elements of the keys' gradient, or the values', before the heads of each group are summed. 0 without groups.
  KERNEL_FN int64_t ungrouped_elements() const { return group() > 1 ? samples * keys * heads * depth : 0; }

  KERNEL_FN int64_t chunks() const { return ceil_div(queries, chunk); }

  /// How many chunks before and after its own a query sees.
  KERNEL_FN int before() const { return sorted || chunks() > 1 ? 1 : 0; }
  KERNEL_FN int after() const { return !sorted && !causal && chunks() > 1 ? 1 : 0; }

  KERNEL_FN int64_t most_keys_seen() const { return before() == 0 ? keys : (2 + after()) * chunk; }

  /// The slots of chunk `index` of the `tokens` queries or keys. Past either end of a round, sorted chunks continue
  /// in the neighbouring round and wrap around, and unsorted ones are empty.
  KERNEL_FN Slots slots(int64_t round, int64_t index, int64_t tokens) const {
    if (sorted) {
      const int64_t among_all = ((rounds + round) * chunks() + index) % (rounds * chunks());
      round = among_all / chunks();
      index = among_all % chunks();
    }
    if (index < 0 || index >= chunks()) return {};
    const int64_t left = tokens - index * chunk;
    return {round * tokens + index * chunk, left < chunk ? left : chunk};
  }

  int64_t samples;
  int64_t queries;  ///< In one sample, as are the keys.
  int64_t keys;
  int64_t heads;
  int64_t kv_heads;
  int64_t depth;
  int64_t window;  ///< 0 if there is none, or if it hides no key.
  int64_t chunk;
  int64_t rounds;
  bool causal;
  bool sorted;
  bool avoids_self;
};

}  // namespace lockstep::formulas
