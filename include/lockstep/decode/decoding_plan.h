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
  int64_t source_capacity = 0;  ///< The same for what a model that translates is given.
  std::uint64_t seed = 0;       ///< The run's, which decides how hashed attention hashes.
};

/// The i32 states through which a pass learns where its tokens stand. See nn::Decoding.
struct PlaceStates {
  std::string sequences;
  std::string places;
  std::string owners;
};

inline const std::string kDecodedTokens = "decoding.tokens";
inline const PlaceStates kOwnPlaces{"decoding.sequences", "decoding.places", "decoding.owners"};
inline const PlaceStates kSourcePlaces{"source.sequences", "source.places", "source.owners"};

/// A model's programs for generating, each for a fixed number of tokens. Which of them a token goes through depends on
/// its own prompt alone, and so do its bits.
struct DecodingPlan {
  struct Pass {
    int64_t rows = 0;
    int64_t least_tokens = 0;  ///< For fewer, another pass is faster.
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
  std::vector<Pass>
      prefills;  ///< They only fill the caches: from a part of a prompt, or a whole source. Shortest first.
  Pass step;     ///< A token of each sequence. Its result is their logits.
  int64_t arena_bytes = 0;
};

DecodingPlan plan_decoding(const TextModel& model, const Target& target, const DecodingOptions& options);

}  // namespace lockstep
