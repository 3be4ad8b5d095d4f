#include "lockstep/text/sentence_pairs.h"

#include <algorithm>

#include "lockstep/core/activity.h"
#include "lockstep/core/error.h"
#include "lockstep/core/units.h"

namespace lockstep {

std::optional<SentencePair> PairReader::next() {
  activity::pulse();
  for (; index_ < sources_.size(); ++index_, source_.reset()) {
    if (!source_) {
      source_.emplace(sources_[index_]);
      if (!targets_.empty()) target_.emplace(targets_.at(index_));
      lines_ = 0;
    }
    if (const std::optional<SentencePair> pair = targets_.empty() ? next_of_one_file() : next_of_two_files()) {
      ++lines_;
      return SentencePair{std::string(trimmed(pair->source)), std::string(trimmed(pair->target))};
    }
  }
  return {};
}

std::optional<SentencePair> PairReader::next_of_two_files() {
  std::optional<std::string> source = source_->next_line();
  std::optional<std::string> target = target_->next_line();
  if (source && target) return SentencePair{std::move(*source), std::move(*target)};
  if (!source && !target) return {};

  int64_t longer = lines_ + 1;
  for (; (source ? source_ : target_)->next_line(); ++longer) activity::pulse();
  refuse("{} has {} and {} has {}; each line must translate the same line of the other file", sources_[index_].string(),
         count_of(source ? longer : lines_, "line"), targets_[index_].string(),
         count_of(source ? lines_ : longer, "line"));
}

std::optional<SentencePair> PairReader::next_of_one_file() {
  std::optional<std::string> line = source_->next_line();
  if (!line) return {};
  if (trimmed(*line).empty()) return SentencePair{};
  int64_t tabs = std::ranges::count(*line, '\t');
  for (; tabs > 1 && line->back() == '\t'; --tabs) line->pop_back();  // Empty columns.
  if (tabs != 1) {
    refuse("line {} of {} has {}, and must have one, between a sentence and its translation; {}", lines_ + 1,
           sources_[index_].string(), count_of(tabs, "tab"),
           tabs == 0 ? R"(add it, or name two files as {"source": ..., "target": ...})"
                     : "keep two columns, as `cut -f 1,2` does");
  }
  const std::size_t tab = line->find('\t');
  return SentencePair{line->substr(0, tab), line->substr(tab + 1)};
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kSpaces = " \t\r\n\v\f";
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(kSpaces)));
  return text.substr(0, text.find_last_not_of(kSpaces) + 1);
}

std::vector<Token> encode_sentence(std::string_view text, const Tokenizer& tokenizer) {
  std::vector<Token> tokens;
  tokenizer.encode(trimmed(text), /*continues=*/false, tokens);
  tokens.push_back(end_of_sentence(tokenizer));
  return tokens;
}

std::string decode_sentence(std::span<const Token> tokens, const Tokenizer& tokenizer) {
  std::string text;
  for (std::size_t at = 0; at < tokens.size() && tokens[at] != tokenizer.end_of_text(); ++at) {
    tokenizer.decode(tokens[at], /*starts_text=*/at == 0, text);
  }
  std::ranges::replace_if(
      text, [](char byte) { return byte == '\n' || byte == '\r'; }, ' ');
  return valid_utf8(std::string(trimmed(text)));
}

Token end_of_sentence(const Tokenizer& tokenizer) {
  const std::optional<Token> end = tokenizer.end_of_text();
  if (!end) refuse("the tokenizer has no end-of-text token to end a sentence with; use another, or let one be trained");
  return *end;
}

}  // namespace lockstep
