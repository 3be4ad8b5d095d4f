#include "lockstep/text/tokenizer.h"

#include "text/kinds.h"

namespace lockstep {
namespace {

/// Whether the tokenizer.json is a supported BPE. For other kinds, such as T5's, the SentencePiece model is used.
bool describes_bpe(const text::Json& description) {
  return text::in_json_file(text::kDescriptionFile, [&] {
    return text::flag(text::member(description, "model"), "byte_fallback")
               ? text::member(description["model"], "merges").is_array()
               : text::is_byte_level(description);
  });
}

}  // namespace

std::shared_ptr<const Tokenizer> Tokenizer::make(const TokenizerFiles& files) {
  if (files.empty()) return text::make_bytes();
  text::Json description = text::parse_json_file(files, text::kDescriptionFile);
  if (files.contains(kPiecesFile) && !describes_bpe(description)) return text::make_sentencepiece(files, description);
  if (description.is_null())
    refuse("the tokenizer has neither {} nor {}; add one", text::kDescriptionFile, kPiecesFile);
  if (!text::member(text::member(description, "model"), "max_input_chars_per_word").is_null())
    return text::make_wordpiece(files, std::move(description));
  return text::make_bpe(files, std::move(description));
}

bool encode_for_encoder(std::string_view text, const Tokenizer& tokenizer, int64_t context,
                        std::vector<Token>& tokens) {
  tokens.clear();
  if (const auto start = tokenizer.start_of_text()) tokens.push_back(*start);
  tokenizer.encode(text, /*continues=*/false, tokens);
  const std::optional<Token> end = tokenizer.end_of_text();
  const int64_t room = context - (end ? 1 : 0);
  const bool is_cut = std::ssize(tokens) > room;
  if (is_cut) tokens.resize(room);
  if (end) tokens.push_back(*end);
  return is_cut;
}

}  // namespace lockstep
