#include "cli/transcript.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "lockstep/report/record.h"
#include "lockstep/text/sentence_pairs.h"
#include "lockstep/text/text_file.h"

namespace lockstep::cli {

void Transcript::add(int64_t prompt, std::span<const Token> tokens, bool is_last) {
  while (printed_ + std::ssize(open_) <= prompt) {
    open_.push_back({.unprinted = json_ ? "" : prompts_[printed_ + open_.size()].text});
  }
  Continuation& continuation = open_[prompt - printed_];
  for (const Token token : tokens) {
    const bool starts_text = prompts_[prompt].text.empty() && continuation.tokens.empty();
    if (!stops_.contains(token)) tokenizer_.decode(token, starts_text, continuation.unprinted);
    continuation.tokens.push_back(token);
  }
  continuation.is_whole = is_last;
  for (; !open_.empty(); open_.pop_front(), ++printed_) {
    print(open_.front());
    if (!open_.front().is_whole) return;
  }
}

void Transcript::print(Continuation& continuation) const {
  std::string& text = continuation.unprinted;
  if (continuation.is_whole) {
    if (translations_) text = decode_sentence(continuation.tokens, tokenizer_);
    const Record::Json ids{fmt::format("[{}]", fmt::join(continuation.tokens, ", "))};
    print_result(json_ ? Record{{"text", text}, {"tokens", ids}}.json() : valid_utf8(text));
  } else if (!json_ && !translations_) {
    const std::size_t whole = whole_characters(text);
    print_part_of_result(valid_utf8(text.substr(0, whole)));
    text.erase(0, whole);
  }
}

}  // namespace lockstep::cli
