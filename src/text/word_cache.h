#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lockstep/text/tokenizer.h"

namespace lockstep::text {

/// Remembers the tokens of short words. Each thread has one table of fixed size, which all caches share.
class WordCache {
 public:
  WordCache();

  /// Appends the word's cached tokens, and calls encode() to get them on a cache miss.
  template <class Encode>
  void append(std::string_view word, std::vector<Token>& tokens, const Encode& encode) const {
    const auto add = [&](const std::vector<Token>& more) { tokens.insert(tokens.end(), more.begin(), more.end()); };
    if (word.size() > kMaxWordBytes) return add(encode());
    Entry& entry = entry_for(word);
    if (entry.owner != serial_ || entry.word != word) entry = {serial_, std::string(word), encode()};
    add(entry.tokens);
  }

 private:
  static constexpr std::size_t kMaxWordBytes = 64;
  struct Entry {
    std::uint64_t owner = 0;
    std::string word;
    std::vector<Token> tokens;
  };

  static Entry& entry_for(std::string_view word);

  std::uint64_t serial_;  ///< Identifies this cache in the table. An address could be reused by a later cache.
};

}  // namespace lockstep::text
