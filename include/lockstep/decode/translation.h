#pragma once

#include <algorithm>

#include "lockstep/decode/search.h"

/// How sentences are translated unless the user says otherwise.
namespace lockstep {

constexpr BeamSearch kTranslationSearch{.beams = 4, .length_penalty = 1};

/// The most tokens of a translation. A model that repeats itself is cut off long before the end of its context.
inline int64_t longest_translation(int64_t source_tokens, int64_t context) {
  return std::min(context, 3 * source_tokens + 16);
}

/// The token that ends the source also starts the translation.
inline Prompt translation_prompt(std::vector<Token> source, int64_t context) {
  const int64_t most = longest_translation(std::ssize(source), context);
  source.push_back(source.back());
  return {std::move(source), most};
}

}  // namespace lockstep
