#pragma once

#include "text/added_tokens.h"
#include "text/normalizer.h"

namespace lockstep::text {

/// The tokens that a tokenizer's JSON files add to its model's, or single out among them, as transformers finds them in
/// a text.
class AddedVocabulary {
 public:
  using FindToken = std::function<std::optional<Token>(const std::string& content)>;
  /// Takes normalized text. `starts` says that nothing comes before it, and `continues` that a cut does.
  using Encode = std::function<void(std::string_view text, bool starts, bool continues)>;

  /// `description` may be null. The model has `model_tokens`, which `find_in_model` finds while this is being made.
  AddedVocabulary(const Json& description, const Json& settings, Token model_tokens, const FindToken& find_in_model);

  const Normalizer& normalizer() const { return normalizer_; }
  const std::map<std::string, Token>& tokens() const { return by_content_; }
  std::optional<Token> find(const std::string& content) const;

  /// Appends the added tokens that the text has, and calls `encode` for the text between them.
  void split(std::string_view text, bool continues, std::vector<Token>& tokens, const Encode& encode) const;

  /// Whether a cut there is clear of all added tokens, whatever follows the text.
  bool allows_cut(std::string_view text, std::size_t place) const;

 private:
  void add(const Json& entry, const FindToken& find_in_model);

  Normalizer normalizer_;
  bool matches_special_;
  std::map<std::string, Token> by_content_;
  Token next_token_;
  std::size_t longest_ = 0;
  bool some_take_space_ = false;
  AddedTokens raw_;         ///< Looked for first.
  AddedTokens normalized_;  ///< Looked for in what is left, once that is normalized.
  AddedTokens as_written_;  ///< Both.
};

}  // namespace lockstep::text
