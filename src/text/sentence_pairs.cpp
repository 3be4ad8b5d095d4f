#include "lockstep/text/sentence_pairs.h"

#include <algorithm>
#include <set>

#include "lockstep/core/activity.h"
#include "lockstep/core/error.h"
#include "lockstep/core/units.h"
#include "text/record_file.h"

namespace lockstep {

/// One file's lines, or the texts under some keys of its records.
class PairReader::Sentences {
 public:
  Sentences(const std::filesystem::path& path, std::vector<std::string> keys, RecordFile::Expected expected)
      : name_(path.string()), keys_(std::move(keys)), file_(path, keys_, expected) {}

  /// The next line, or the next record's text for each key. Empty at the end.
  std::vector<std::string> next() {
    if (TextFile* plain = file_.plain()) {
      std::optional<std::string> line = plain->next_line();
      return line ? std::vector{std::move(*line)} : std::vector<std::string>{};
    }
    std::optional<FileRecord> record = file_.next();
    if (record)
      return at_place(fmt::format("{}: {} {}", name_, record->unit, record->number), [&] { return texts_of(*record); });
    for (const std::string& key : keys_) {
      if (!first_keys_.empty() && !found_.contains(key)) refuse_missing_key(name_, key, first_keys_);
    }
    return {};
  }

 private:
  std::vector<std::string> texts_of(FileRecord& record) {
    nlohmann::json fields = record.take_fields();
    if (first_keys_.empty()) first_keys_ = list_keys(fields);
    std::vector<std::string> texts;
    for (const std::string& key : keys_) {
      std::optional<std::string> text = take_text(fields, key);
      if (text) found_.insert(key);
      texts.push_back(std::move(text).value_or(""));
    }
    return texts;
  }

  std::string name_;
  std::vector<std::string> keys_;
  RecordFile file_;
  std::string first_keys_;
  std::set<std::string> found_;
};

PairReader::PairReader(std::vector<std::filesystem::path> sources, std::vector<std::filesystem::path> targets,
                       PairFields fields)
    : sources_(std::move(sources)), targets_(std::move(targets)), fields_(std::move(fields)) {}

PairReader::~PairReader() = default;

std::optional<SentencePair> PairReader::next() {
  activity::pulse();
  for (; index_ < sources_.size(); ++index_, source_.reset()) {
    if (!source_) {
      const auto expected =
          fields_ == PairFields{} ? RecordFile::Expected::kAnyButBareTsv : RecordFile::Expected::kRecords;
      const auto keys = targets_.empty() ? std::vector{fields_.source, fields_.target} : std::vector{fields_.source};
      source_ = std::make_unique<Sentences>(sources_[index_], keys, expected);
      if (!targets_.empty())
        target_ = std::make_unique<Sentences>(targets_.at(index_), std::vector{fields_.target}, expected);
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
  std::vector<std::string> sentence = source_->next();
  std::vector<std::string> translation = target_->next();
  if (sentence.empty() && translation.empty()) return {};
  if (sentence.size() == translation.size()) return SentencePair{std::move(sentence[0]), std::move(translation[0])};

  const bool more_sources = !sentence.empty();
  int64_t longer = lines_ + 1;
  for (; !(more_sources ? source_ : target_)->next().empty(); ++longer) activity::pulse();
  refuse("{} has {} and {} has {}; each line must translate the same line of the other file", sources_[index_].string(),
         count_of(more_sources ? longer : lines_, "line"), targets_[index_].string(),
         count_of(more_sources ? lines_ : longer, "line"));
}

std::optional<SentencePair> PairReader::next_of_one_file() {
  std::vector<std::string> texts = source_->next();
  if (texts.empty()) return {};
  if (texts.size() == 2) return SentencePair{std::move(texts[0]), std::move(texts[1])};
  std::string& line = texts.front();
  if (trimmed(line).empty()) return SentencePair{};
  int64_t tabs = std::ranges::count(line, '\t');
  for (; tabs > 1 && line.back() == '\t'; --tabs) line.pop_back();  // Empty columns.
  if (tabs != 1) {
    refuse("line {} of {} has {}, and must have one, between a sentence and its translation; {}", lines_ + 1,
           sources_[index_].string(), count_of(tabs, "tab"),
           tabs == 0 ? R"(add it, or name two files as {"source": ..., "target": ...})"
                     : "keep two columns, as `cut -f 1,2` does");
  }
  const std::size_t tab = line.find('\t');
  return SentencePair{line.substr(0, tab), line.substr(tab + 1)};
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
