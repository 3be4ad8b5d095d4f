#pragma once

#include <array>
#include <unordered_map>

#include "text/byte_alphabet.h"
#include "text/description.h"
#include "text/word_cache.h"

namespace lockstep::text {

/// Byte-pair encoding of single words.
class BpeModel {
 public:
  /// Reads the "model" of a tokenizer.json. Merging starts from bytes if `byte_level`, and otherwise from characters,
  /// with byte fallback for unknown ones.
  BpeModel(const Json& model, bool byte_level);

  /// The vocabulary, keyed by each token's spelling in the file.
  const std::unordered_map<std::string, Token>& tokens() const { return by_spelling_; }
  std::optional<Token> find(const std::string& spelling) const;
  /// The byte that a token such as <0x0A> stands for.
  std::optional<char> fallback_byte(Token token) const;
  /// Whether a token can stand for more than one byte.
  bool joins_bytes() const { return !merges_.empty() || !whole_words_.empty() || fuse_unknown_; }

  void encode(std::string_view word, std::vector<Token>& tokens) const;

 private:
  static constexpr Token kNone = -1;
  struct Merge {
    std::uint32_t rank;
    Token result;
  };

  void read_vocabulary(const Json& vocabulary);
  void read_merges(const Json::array_t& merges);
  Token token_spelled(const std::string& spelling) const;
  const Merge* merge_of(Token left, Token right) const;
  std::vector<Token> tokens_of_bytes(std::string_view word) const;
  std::vector<Token> tokens_of_characters(std::string_view word) const;
  std::vector<Token> merged(std::string_view word) const;

  bool byte_level_;
  std::unordered_map<std::string, Token> by_spelling_;
  std::unordered_map<std::string, Token> whole_words_;  ///< Keyed by bytes. Filled only with ignore_merges.
  std::unordered_map<std::uint64_t, Merge> merges_;     ///< Keyed by the pair of tokens.
  std::array<Token, kByteValues> by_byte_{};
  Token unknown_ = kNone;
  bool fuse_unknown_ = false;
  WordCache cache_;
};

}  // namespace lockstep::text
