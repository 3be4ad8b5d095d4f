#pragma once

#include "text/added_tokens.h"
#include "text/normalizer.h"

namespace lockstep::text {

/// The added and special tokens that a tokenizer's JSON files declare, which may also be in the model's vocabulary.
/// They are matched in text as transformers does it.
class AddedVocabulary {
 public:
  using FindToken = std::function<std::optional<Token>(const std::string& content)>;
  /// Encodes normalized text. `starts` means that it begins the whole text, and `continues` that it follows a cut.
  using Encode = std::function<void(std::string_view text, bool starts, bool continues)>;

  /// `description` is the tokenizer.json, or null. `model_tokens` is the size of the model's vocabulary, and
  /// `find_in_model` looks a token up in it, only during construction.
  AddedVocabulary(const Json& description, const Json& settings, Token model_tokens, const FindToken& find_in_model);

  const Normalizer& normalizer() const { return normalizer_; }
  const std::map<std::string, Token>& tokens() const { return by_content_; }
  std::optional<Token> find(const std::string& content) const;

  /// Appends the added tokens found in `text`, and calls `encode` for the text between them.
  void split(std::string_view text, bool continues, std::vector<Token>& tokens, const Encode& encode) const;

  /// Whether cutting the text at `place` affects no added token, whatever follows the text.
  bool allows_cut(std::string_view text, std::size_t place) const;

 private:
  void add(const Json& entry, const FindToken& find_in_model);

  Normalizer normalizer_;
  bool matches_special_;
  std::map<std::string, Token> by_content_;
  Token next_token_;
  std::size_t longest_ = 0;
  bool some_take_space_ = false;
  AddedTokens raw_;         ///< Matched first, in the raw text.
  AddedTokens normalized_;  ///< Matched in the remaining text, after normalization.
  AddedTokens as_written_;  ///< The tokens of both sets, not normalized, for allows_cut().
};

}  // namespace lockstep::text
