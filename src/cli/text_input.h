#pragma once

#include "lockstep/saved/saved_model.h"
#include "lockstep/text/tokenizer.h"

/// What the commands that take text do alike.
namespace lockstep::cli {

/// "bytes", or what tokenizer_at() takes. Empty if there is none at that path.
std::optional<TokenizerFiles> read_tokenizer(const std::string& name);
/// Likewise, or null.
std::shared_ptr<const Tokenizer> open_tokenizer(const std::string& name);
/// The model's own, or null.
std::shared_ptr<const Tokenizer> open_tokenizer(const SavedModel& model);

/// That of --tokenizer, or else the model's own. Refuses a model that has none.
std::shared_ptr<const Tokenizer> require_tokenizer(const std::optional<std::string>& stated, const SavedModel& model);

struct TextLine {
  std::string text;
  std::vector<Token> tokens;  ///< At least one.
};

/// The text as transformers would give it to the model, and an empty one as the end-of-text token. Refuses, as `place`,
/// a text that the model cannot take.
TextLine encode_line(std::string text, const std::string& place, const Tokenizer& tokenizer, const TextModel& model);

/// Each line of the files, blank ones too.
std::vector<TextLine> encode_lines(const std::vector<std::string>& files, const Tokenizer& tokenizer,
                                   const TextModel& model);

}  // namespace lockstep::cli
