#pragma once

#include "lockstep/saved/saved_model.h"
#include "lockstep/text/chat_template.h"

/// Text input that several commands share.
namespace lockstep::cli {

/// Reads a tokenizer's files. `name` is "bytes", or a path for tokenizer_at(). Empty if the path has no tokenizer.
std::optional<TokenizerFiles> read_tokenizer(const std::string& name);
/// Opens the tokenizer that read_tokenizer() finds. Null if there is none.
std::shared_ptr<const Tokenizer> open_tokenizer(const std::string& name);
/// Opens the model's own tokenizer. Null if it has none.
std::shared_ptr<const Tokenizer> open_tokenizer(const SavedModel& model);

/// The tokenizer of --tokenizer, or else the model's own. Refuses if there is neither.
TokenizerFiles require_tokenizer_files(const std::optional<std::string>& stated, const SavedModel& model);
std::shared_ptr<const Tokenizer> require_tokenizer(const std::optional<std::string>& stated, const SavedModel& model);

struct TextLine {
  std::string text;
  std::vector<Token> tokens;  ///< At least one.
  std::string file;
  int64_t number = 0;  ///< The line's or record's number in the file, from 1.
  bool is_cut = false;
};

/// Tokenizes a text as transformers would, and an empty text as the end-of-text token. Refuses a text that the model
/// cannot take, naming it as `place`. For an encoder, a text is cut to model.context instead.
TextLine encode_line(std::string text, const std::string& place, const Tokenizer& tokenizer, const TextModel& model);

/// Refuses a token that the model has no row for.
void require_known_tokens(const std::vector<Token>& tokens, const std::string& place, const TextModel& model);

/// Tokenizes each conversation of a file of records as a prompt, without its last answer if it has one. The texts are
/// left empty.
std::vector<TextLine> encode_conversations(const Path& file, const ChatTemplate& chat, const TextModel& model);

/// The key of a record's text in the data that the model was trained on.
std::string text_field_of(const SavedModel& model);

/// Tokenizes each line of the files, including blank lines. For an encoder, a file of records gives each one's `field`.
std::vector<TextLine> encode_lines(const std::vector<std::string>& files, const Tokenizer& tokenizer,
                                   const TextModel& model, const std::string& field = "text");

}  // namespace lockstep::cli
