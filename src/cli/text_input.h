#pragma once

#include "lockstep/saved/saved_model.h"
#include "lockstep/text/tokenizer.h"

/// Text input that several commands share.
namespace lockstep::cli {

/// Reads a tokenizer's files. `name` is "bytes", or a path for tokenizer_at(). Empty if the path has no tokenizer.
std::optional<TokenizerFiles> read_tokenizer(const std::string& name);
/// Opens the tokenizer that read_tokenizer() finds. Null if there is none.
std::shared_ptr<const Tokenizer> open_tokenizer(const std::string& name);
/// Opens the model's own tokenizer. Null if it has none.
std::shared_ptr<const Tokenizer> open_tokenizer(const SavedModel& model);

/// Opens the tokenizer of --tokenizer, or else the model's own. Refuses if there is neither.
std::shared_ptr<const Tokenizer> require_tokenizer(const std::optional<std::string>& stated, const SavedModel& model);

struct TextLine {
  std::string text;
  std::vector<Token> tokens;  ///< At least one.
};

/// Tokenizes a text as transformers would, and an empty text as the end-of-text token. Refuses a text that the model
/// cannot take, naming it as `place`.
TextLine encode_line(std::string text, const std::string& place, const Tokenizer& tokenizer, const TextModel& model);

/// Tokenizes each line of the files, including blank lines.
std::vector<TextLine> encode_lines(const std::vector<std::string>& files, const Tokenizer& tokenizer,
                                   const TextModel& model);

}  // namespace lockstep::cli
