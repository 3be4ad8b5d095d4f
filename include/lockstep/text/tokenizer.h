#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lockstep/core/integer.h"

namespace lockstep {

using Token = std::int32_t;

/// The content of the files that define a tokenizer, by their usual names. There are none for bytes.
using TokenizerFiles = std::map<std::string, std::string>;

inline constexpr const char* kPiecesFile = "tokenizer.model";

/// From a tokenizer.json or a SentencePiece model, under any name, or from a folder that holds one. Empty only for a
/// folder that holds neither.
TokenizerFiles read_tokenizer_files(const std::filesystem::path& path);

/// Turns text into tokens and back. Any thread may call it.
class Tokenizer {
 public:
  /// Refuses, with the cause but no path, files that are damaged or that use a feature which we lack.
  static std::shared_ptr<const Tokenizer> make(const TokenizerFiles& files);
  virtual ~Tokenizer() = default;

  /// All tokens are below it.
  virtual int64_t vocabulary() const = 0;
  /// How many of the last tokens have been added to those that its model was trained with.
  virtual int64_t tokens_added() const { return 0; }
  /// What a token is called, which is the same in all forms of one tokenizer.
  virtual std::string spelling(Token token) const = 0;
  /// It stands between documents.
  virtual std::optional<Token> end_of_text() const = 0;
  /// What transformers puts in front of every text, if anything.
  virtual std::optional<Token> start_of_text() const = 0;

  /// Appends the tokens of `text`, and neither of the two above. With `continues`, the text follows a cut.
  virtual void encode(std::string_view text, bool continues, std::vector<Token>& tokens) const = 0;
  /// The last place at which `text`, whatever follows it, can be cut without changing its tokens; or 0.
  virtual std::size_t last_cut(std::string_view text) const = 0;

  /// Appends a token's bytes, which need not be whole characters. One outside the vocabulary has none.
  virtual void decode(Token token, bool starts_text, std::string& text) const = 0;

  /// The files from which transformers' AutoTokenizer gives the same tokens.
  virtual TokenizerFiles files_for_transformers() const = 0;
};

/// Trains a SentencePiece model of `vocabulary` pieces, and returns the content of its file. `next_line` gives the
/// corpus, and false at its end; a bounded sample of it is used. With `at_most`, a small corpus gives fewer pieces.
std::string train_vocabulary(const std::function<bool(std::string&)>& next_line, int64_t vocabulary, bool at_most,
                             int threads);

}  // namespace lockstep
