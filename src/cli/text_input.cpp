#include "cli/text_input.h"

#include <strings.h>

#include <algorithm>

#include "lockstep/core/log.h"
#include "lockstep/core/units.h"
#include "lockstep/saved/tokenizers.h"
#include "lockstep/text/records.h"
#include "lockstep/text/sentence_pairs.h"
#include "lockstep/text/text_file.h"

namespace lockstep::cli {
namespace {

void require_to_fit(const std::vector<Token>& tokens, const std::string& place, const TextModel& model) {
  if (std::ssize(tokens) > model.max_context) {
    refuse("{} has {}, and the model's context is {}; shorten it", place, count_of(std::ssize(tokens), "token"),
           model.max_context);
  }
  require_known_tokens(tokens, place, model);
}

std::string text_in(const nlohmann::ordered_json& record, const std::string& field) {
  if (!record.contains(field) || record[field].is_structured())
    refuse(R"(it has no text under "{}"; rename the key or column that has it)", field);
  const nlohmann::ordered_json& text = record[field];
  return text.is_string() ? text.get<std::string>() : text.is_null() ? "" : text.dump();
}

}  // namespace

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

TokenizerFiles require_tokenizer_files(const std::optional<std::string>& stated, const SavedModel& model) {
  std::optional<TokenizerFiles> files = stated ? read_tokenizer(*stated) : tokenizer_of(model);
  if (!files) refuse("{} holds no tokenizer; name one with --tokenizer", stated.value_or(model.folder().string()));
  return *std::move(files);
}

std::shared_ptr<const Tokenizer> require_tokenizer(const std::optional<std::string>& stated, const SavedModel& model) {
  const TokenizerFiles files = require_tokenizer_files(stated, model);
  return at_place(stated.value_or(model.folder().string()), [&] { return Tokenizer::make(files); });
}

void require_known_tokens(const std::vector<Token>& tokens, const std::string& place, const TextModel& model) {
  if (const Token highest = std::ranges::max(tokens); highest >= model.vocabulary) {
    refuse("{} has the token {}, outside the model's vocabulary of {}; use the tokenizer that it was trained with",
           place, highest, *model.vocabulary);
  }
}

std::vector<TextLine> encode_conversations(const Path& file, const ChatTemplate& chat, const TextModel& model) {
  std::vector<TextLine> lines;
  read_records(file, [&](const PlacedRecord& record) {
    lines.push_back({"", at_place(record.place, [&] { return chat.encode_prompt(question_in(record.parse())); })});
    require_to_fit(lines.back().tokens, record.place, model);
    return true;
  });
  if (lines.empty()) refuse("{} holds no conversation; check the path", file.string());
  return lines;
}

TextLine encode_line(std::string text, const std::string& place, const Tokenizer& tokenizer, const TextModel& model) {
  std::vector<Token> tokens;
  bool is_cut = false;
  if (model.as<TextEncoder>() != nullptr) {
    is_cut = encode_for_encoder(text, tokenizer, model.context, tokens);
  } else if (model.translates()) {
    tokens = encode_sentence(text, tokenizer);
  } else {
    if (const auto start = tokenizer.start_of_text()) tokens.push_back(*start);
    tokenizer.encode(text, /*continues=*/false, tokens);
  }
  if (tokens.empty()) {
    if (!tokenizer.end_of_text()) refuse("{} is empty, and the tokenizer has no token to start from", place);
    tokens.push_back(*tokenizer.end_of_text());
  }
  require_to_fit(tokens, place, model);
  return {.text = std::move(text), .tokens = std::move(tokens), .is_cut = is_cut};
}

std::string text_field_of(const SavedModel& model) {
  const Json field = model.config().value("data.field");
  return field.is_string() ? field.get<std::string>() : "text";
}

std::vector<TextLine> encode_lines(const std::vector<std::string>& files, const Tokenizer& tokenizer,
                                   const TextModel& model, const std::string& field) {
  std::vector<TextLine> lines;
  for (const std::string& name : files) {
    int64_t number = 0;
    const auto add = [&](std::string text, const std::string& place) {
      lines.push_back(encode_line(std::move(text), place, tokenizer, model));
      lines.back().file = name;
      lines.back().number = ++number;
    };
    if (model.as<TextEncoder>() != nullptr && has_name_of_records(name)) {
      read_records(name, [&](const PlacedRecord& record) {
        add(at_place(record.place, [&] { return text_in(record.parse(), field); }), record.place);
        return true;
      });
      continue;
    }
    TextFile file(name);
    while (std::optional<std::string> line = file.next_line())
      add(std::move(*line), fmt::format("line {} of {}", number + 1, name));
  }
  if (const int64_t cut = std::ranges::count_if(lines, &TextLine::is_cut); cut > 0)
    log::warn("{} cut to the {} tokens of model.context", count_of(cut, "line"), model.context);
  if (lines.empty()) refuse("{} has no lines; check the path", files.front());
  return lines;
}

}  // namespace lockstep::cli
