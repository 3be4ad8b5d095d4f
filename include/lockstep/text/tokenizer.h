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

/// Reads a tokenizer.json or a SentencePiece model, under any name, or a folder that holds one. The result is empty
/// only for a folder that holds neither.
TokenizerFiles read_tokenizer_files(const std::filesystem::path& path);

/// Turns text into tokens and back. Thread-safe. Long text is encoded in chunks, which meet at a cut: a position where
/// splitting the text does not change its tokens.
class Tokenizer {
 public:
  /// Refuses files that are damaged or that use an unsupported feature. The message has no path.
  static std::shared_ptr<const Tokenizer> make(const TokenizerFiles& files);
  virtual ~Tokenizer() = default;

  /// The vocabulary size. All token ids are below it.
  virtual int64_t vocabulary() const = 0;
  /// The number of added tokens at the end of the vocabulary, beyond those of the BPE or SentencePiece model.
  virtual int64_t tokens_added() const { return 0; }
  /// A token's string in the vocabulary, which is the same in all file formats of one tokenizer.
  virtual std::string spelling(Token token) const = 0;
  /// The token that separates documents, if there is one.
  virtual std::optional<Token> end_of_text() const = 0;
  /// The BOS token that transformers puts in front of every text, if there is one.
  virtual std::optional<Token> start_of_text() const = 0;

  /// Appends the tokens of `text`, without adding start or end tokens. With `continues`, the text follows a cut.
  virtual void encode(std::string_view text, bool continues, std::vector<Token>& tokens) const = 0;
  /// The last position at which `text` can be cut without changing its tokens, whatever follows it; or 0.
  virtual std::size_t last_cut(std::string_view text) const = 0;

  /// Appends a token's bytes, which need not be whole characters. A token outside the vocabulary appends nothing.
  virtual void decode(Token token, bool starts_text, std::string& text) const = 0;

  /// The files from which transformers' AutoTokenizer gives the same tokens.
  virtual TokenizerFiles files_for_transformers() const = 0;
};

/// A text as an encoder reads it: between the start and end tokens, if there are any. Returns whether its end had to be
/// cut off to leave at most `context` tokens.
bool encode_for_encoder(std::string_view text, const Tokenizer& tokenizer, int64_t context, std::vector<Token>& tokens);

/// Trains a SentencePiece model of `vocabulary` pieces on a bounded sample of a corpus, and returns the model file's
/// content. `next_line` reads the corpus, and returns false at its end. With `at_most`, a corpus that is too small
/// gives fewer pieces instead of an error.
std::string train_vocabulary(const std::function<bool(std::string&)>& next_line, int64_t vocabulary, bool at_most,
                             int threads);

}  // namespace lockstep
