#pragma once

#include "lockstep/compile/program.h"
#include "lockstep/graph/memory_item.h"
#include "lockstep/graph/state.h"
#include "lockstep/model/kinds.h"

namespace lockstep {

struct DecodingOptions {
  int64_t sequences = 1;
  int64_t capacity = 1;  ///< The most tokens of a sequence.
  DType precision = DType::kF32;
  int64_t source_capacity = 0;  ///< The most tokens of a translator's source.
  std::uint64_t seed = 0;       ///< The run's seed, which determines the hashes of hashed attention.
};

/// The names of the i32 states that give a pass each token's sequence and position. See nn::Decoding.
struct PositionStates {
  std::string sequences;
  std::string positions;
  std::string owners;
};

inline const std::string kDecodedTokens = "decoding.tokens";
inline const PositionStates kOwnPositions{"decoding.sequences", "decoding.positions", "decoding.owners"};
inline const PositionStates kSourcePositions{"source.sequences", "source.positions", "source.owners"};

/// A model's programs for generating, each for a fixed number of tokens. The program that a token goes through, and so
/// its exact result, depends only on its own prompt.
struct DecodingPlan {
  struct Pass {
    int64_t rows = 0;
    int64_t least_tokens = 0;  ///< With fewer tokens, another pass is faster.
    Program program;
  };

  bool translates() const { return options.source_capacity > 0; }
  int64_t memory_bytes() const { return states.bytes() + arena_bytes; }
  /// All that a process needs to generate with this plan, by category.
  std::vector<MemoryItem> itemize_memory(const Target& target) const;
  Graphs graphs() const;

  DecodingOptions options;
  int64_t vocabulary = 0;
  StateTable states;
  /// Passes that only fill the caches, from part of a prompt or from a whole source. Shortest first.
  std::vector<Pass> prefills;
  Pass step;  ///< Takes one token of each sequence, and returns their logits.
  int64_t arena_bytes = 0;
};

DecodingPlan plan_decoding(const TextModel& model, const Target& target, const DecodingOptions& options);

}  // namespace lockstep
