#include "data/token_origins.h"

#include <algorithm>

#include "lockstep/core/error.h"
#include "lockstep/core/log.h"
#include "lockstep/core/units.h"

namespace lockstep {
namespace {

/// The fraction of the ids that survive decoding and tokenizing again. It is near 1 if this tokenizer made them.
double share_that_comes_back(std::span<const Token> ids, const Tokenizer& tokenizer) {
  const auto is_mark = [&](Token id) { return id == tokenizer.end_of_text() || id == tokenizer.start_of_text(); };
  std::vector<Token> before;
  std::vector<Token> after;
  for (auto first = ids.begin(); first != ids.end();) {
    const auto end = std::find_if(first, ids.end(), is_mark);
    std::string text;
    for (const Token id : std::span(first, end)) tokenizer.decode(id, /*starts_text=*/text.empty(), text);
    tokenizer.encode(text, /*continues=*/false, after);
    before.insert(before.end(), first, end);
    first = std::find_if_not(end, ids.end(), is_mark);
  }
  std::ranges::sort(before);
  std::ranges::sort(after);
  std::vector<Token> common;
  std::ranges::set_intersection(before, after, std::back_inserter(common));
  return before.empty() ? 1 : static_cast<double>(common.size()) / static_cast<double>(before.size());
}

}  // namespace

void TokenOrigins::check(const std::vector<TokenFile>& files) {
  constexpr int64_t kMostFilesJudged = 8;
  constexpr int64_t kFewestIds = 512;
  constexpr int64_t kMostIds = 16384;
  std::vector<const TokenFile*> unstamped;
  for (const TokenFile& file : files) {
    if (file.stamp())
      check_stamp(file);
    else if (file.size() >= kFewestIds)
      unstamped.push_back(&file);
  }
  for (int64_t index = 0; index < std::ssize(unstamped); index += ceil_div(std::ssize(unstamped), kMostFilesJudged)) {
    const TokenFile& file = *unstamped[index];
    std::vector<Token> ids(std::min(file.size(), kMostIds));
    file.read(0, ids);
    if (const std::optional<std::string> doubt = judge(ids)) {
      return log::warn("{} seems to come from another tokenizer: {}; tokenize the text with `lockstep tokenize`",
                       file.name(), *doubt);
    }
  }
}

void TokenOrigins::check_stamp(const TokenFile& file) {
  const TokenizerStamp& stamp = file.stamp().value();
  if (stamp == accepted_) return;
  if (tokenizer_ != nullptr && stamp != stamp_of(*tokenizer_, stamp.vocabulary)) {
    refuse(
        "{} was written with another tokenizer than this job's, one of {}; tokenize the text again with the job's, or "
        "name that one in data.tokenizer",
        file.name(), count_of(stamp.vocabulary, "token"));
  }
  if (tokenizer_ == nullptr && accepted_) {
    refuse("{} and {} were written with different tokenizers; tokenize both texts with one", accepted_file_,
           file.name());
  }
  accepted_ = stamp;
  accepted_file_ = file.name();
}

std::optional<std::string> TokenOrigins::judge(std::span<const Token> ids) const {
  // With a smaller vocabulary, such as bytes, a text may well use only the lower half of the ids.
  constexpr int64_t kLeastVocabulary = 1024;
  constexpr double kLeastShareBack = 0.95;
  const int64_t vocabulary = pretrained_vocabulary_.value_or(0);
  if (const Token highest = std::ranges::max(ids); vocabulary >= kLeastVocabulary && highest < vocabulary / 2) {
    return fmt::format("its first {} ids are all below {}, and the pretrained model has {}",
                       format_count(std::ssize(ids)), format_count(highest + 1), format_count(vocabulary));
  }
  if (tokenizer_ == nullptr) return {};
  const double share = share_that_comes_back(ids, *tokenizer_);
  if (share >= kLeastShareBack) return {};
  return fmt::format("the job's tokenizer would write only {:.0f}% of its first ids in that way", 100 * share);
}

}  // namespace lockstep
