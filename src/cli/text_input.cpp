#include "cli/text_input.h"

#include <strings.h>

#include <algorithm>

#include "lockstep/core/units.h"
#include "lockstep/saved/tokenizers.h"
#include "lockstep/text/sentence_pairs.h"
#include "lockstep/text/text_file.h"

namespace lockstep::cli {

std::optional<TokenizerFiles> read_tokenizer(const std::string& name) {
  return strcasecmp(name.c_str(), "bytes") == 0 ? TokenizerFiles{} : tokenizer_at(name);
}

std::shared_ptr<const Tokenizer> open_tokenizer(const std::string& name) {
  const std::optional<TokenizerFiles> files = read_tokenizer(name);
  return files ? at_place(name, [&] { return Tokenizer::make(*files); }) : nullptr;
}

std::shared_ptr<const Tokenizer> open_tokenizer(const SavedModel& model) {
  const std::optional<TokenizerFiles> files = tokenizer_of(model);
  return files ? at_place(model.folder().string(), [&] { return Tokenizer::make(*files); }) : nullptr;
}

std::shared_ptr<const Tokenizer> require_tokenizer(const std::optional<std::string>& stated, const SavedModel& model) {
  std::shared_ptr<const Tokenizer> tokenizer = stated ? open_tokenizer(*stated) : open_tokenizer(model);
  if (!tokenizer) refuse("{} holds no tokenizer; name one with --tokenizer", stated.value_or(model.folder().string()));
  return tokenizer;
}

TextLine encode_line(std::string text, const std::string& place, const Tokenizer& tokenizer, const TextModel& model) {
  std::vector<Token> tokens;
  if (model.translates()) {
    tokens = encode_sentence(text, tokenizer);
  } else {
    if (const auto start = tokenizer.start_of_text()) tokens.push_back(*start);
    tokenizer.encode(text, /*continues=*/false, tokens);
  }
  if (tokens.empty()) {
    if (!tokenizer.end_of_text()) refuse("{} is empty, and the tokenizer has no token to start from", place);
    tokens.push_back(*tokenizer.end_of_text());
  }
  if (std::ssize(tokens) > model.max_context) {
    refuse("{} has {}, and the model's context is {}; shorten it", place, count_of(std::ssize(tokens), "token"),
           model.max_context);
  }
  if (const Token highest = std::ranges::max(tokens); highest >= model.vocabulary) {
    refuse("{} has the token {}, outside the model's vocabulary of {}; use the tokenizer that it was trained with",
           place, highest, *model.vocabulary);
  }
  return {std::move(text), std::move(tokens)};
}

std::vector<TextLine> encode_lines(const std::vector<std::string>& files, const Tokenizer& tokenizer,
                                   const TextModel& model) {
  std::vector<TextLine> lines;
  for (const std::string& name : files) {
    TextFile file(name);
    for (int64_t number = 1; std::optional<std::string> line = file.next_line(); ++number) {
      lines.push_back(encode_line(std::move(*line), fmt::format("line {} of {}", number, name), tokenizer, model));
    }
  }
  if (lines.empty()) refuse("{} has no lines; check the path", files.front());
  return lines;
}

}  // namespace lockstep::cli
