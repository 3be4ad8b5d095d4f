#include "lockstep/text/corpus.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <mutex>
#include <sstream>
#include <thread>

#include "lockstep/core/error.h"
#include "lockstep/core/log.h"
#include "lockstep/core/units.h"
#include "text/documents.h"

namespace lockstep {
namespace {

/// Tokenizes a corpus in parallel. Threads read a chunk (a Share) one at a time, tokenize their chunks concurrently,
/// and deliver the tokens in reading order.
class Pipeline {
 public:
  Pipeline(const Corpus& corpus, const Tokenizer& tokenizer, const std::function<void(std::span<const Token>)>& use,
           std::vector<DocumentMark>* marks)
      : corpus_(corpus),
        tokenizer_(tokenizer),
        use_(use),
        marks_(marks),
        reader_(corpus, [&tokenizer](std::string_view text) { return tokenizer.last_cut(text); }) {}

  CorpusSize run(int threads) {
    {
      std::vector<std::jthread> helpers;
      for (int helper = 1; helper < threads; ++helper) helpers.emplace_back([this] { work(); });
      work();
    }
    if (first_error_) std::rethrow_exception(first_error_);
    empty_records_.finish();
    return total_;
  }

 private:
  struct Share {
    int64_t turn = 0;
    std::vector<Passage> passages;
    std::vector<Token> tokens;
    std::vector<DocumentMark> marks;  ///< One for each non-empty passage; `end` is relative to this share.
    CorpusSize size;
    std::exception_ptr error;
  };

  void work() {
    while (!done_) {
      Share share;
      try {
        read(share);
        encode(share);
      } catch (...) {
        share.error = std::current_exception();
      }
      deliver(share);
    }
  }

  void read(Share& share) {
    constexpr std::size_t kShareBytes = 128 * 1024;
    const std::scoped_lock lock(reading_);
    share.turn = turns_taken_++;
    if (std::exchange(exhausted_, true)) return;  // The flag stays set if reading throws.
    for (std::size_t bytes = 0; bytes < kShareBytes; bytes += share.passages.back().bytes()) {
      std::optional<Passage> passage = reader_.next();
      if (!passage) return;
      share.passages.push_back(std::move(*passage));
    }
    wait_for_room(share);
    exhausted_ = false;
  }

  /// Bounds the memory of very long passages. A long JSON line is held several times: as read, as parsed, and as
  /// tokens. So reading pauses until all earlier shares are delivered, and at most two long ones are in memory at once.
  void wait_for_room(const Share& share) {
    constexpr int64_t kLongBytes = 8 * kMebibyte;
    constexpr int64_t kBytesForEachByte = 12;
    const Passage& last = share.passages.back();
    const int64_t bytes = static_cast<int64_t>(last.bytes());
    if (bytes < kLongBytes) return;
    if (bytes > corpus_.memory_limit / kBytesForEachByte) {
      refuse("{} goes on for {} without a line break, and tokenizing that takes {}, but {} is free; split it",
             last.file->string(), format_bytes(bytes), format_bytes(kBytesForEachByte * bytes),
             format_bytes(corpus_.memory_limit));
    }
    std::unique_lock lock(delivering_);
    turn_changed_.wait(lock, [&] { return turns_delivered_ == share.turn; });
  }

  /// Every document gets an end-of-text token in front, and deliver() drops the very first.
  void encode(Share& share) const {
    const std::optional<Token> end = tokenizer_.end_of_text();
    const std::optional<Token> start = tokenizer_.start_of_text();
    for (Passage& passage : share.passages) {
      passage.unwrap(corpus_.field);
      if (passage.content.empty()) continue;
      if (!passage.continues) {
        if (end && end != start) share.tokens.push_back(*end);
        if (start) share.tokens.push_back(*start);
        ++share.size.documents;
      }
      tokenizer_.encode(passage.content, passage.continues, share.tokens);
      share.size.bytes += std::ssize(passage.content);
      if (marks_ == nullptr) continue;
      share.marks.push_back({std::ssize(share.tokens), std::hash<std::string>{}(passage.content),
                             static_cast<std::size_t>(passage.file - corpus_.files.data())});
    }
  }

  void deliver(const Share& share) {
    std::unique_lock lock(delivering_);
    turn_changed_.wait(lock, [&] { return turns_delivered_ == share.turn; });
    try {
      if (share.error) std::rethrow_exception(share.error);
      if (!first_error_) append(share);
    } catch (...) {
      if (!first_error_) first_error_ = std::current_exception();
    }
    if (first_error_ || share.passages.empty()) done_ = true;
    ++turns_delivered_;
    turn_changed_.notify_all();
  }

  void append(const Share& share) {
    for (const Passage& passage : share.passages) empty_records_.note(passage);
    const bool has_separator = tokenizer_.end_of_text() && tokenizer_.end_of_text() != tokenizer_.start_of_text();
    const bool opens = total_.documents == 0 && share.size.documents > 0;
    const std::span tokens = std::span(share.tokens).subspan(opens && has_separator ? 1 : 0);
    use_(tokens);
    if (marks_ != nullptr) add_marks(share, total_.tokens + std::ssize(tokens) - std::ssize(share.tokens));
    total_ = {total_.documents + share.size.documents, total_.bytes + share.size.bytes,
              total_.tokens + std::ssize(tokens)};
  }

  void add_marks(const Share& share, int64_t first_token) {
    auto mark = share.marks.begin();
    for (const Passage& passage : share.passages) {
      if (passage.content.empty()) continue;
      if (!passage.continues) marks_->emplace_back();
      marks_->back() = {first_token + mark->end, marks_->back().hash * 31 + mark->hash, mark->file};
      ++mark;
    }
  }

  const Corpus& corpus_;
  const Tokenizer& tokenizer_;
  const std::function<void(std::span<const Token>)>& use_;
  std::vector<DocumentMark>* marks_;
  std::atomic<bool> done_ = false;

  std::mutex reading_;
  DocumentReader reader_;
  int64_t turns_taken_ = 0;
  bool exhausted_ = false;

  std::mutex delivering_;
  std::condition_variable turn_changed_;
  int64_t turns_delivered_ = 0;
  CorpusSize total_;
  EmptyRecords empty_records_{corpus_.field};
  std::exception_ptr first_error_;
};

}  // namespace

CorpusSize tokenize_corpus(const Corpus& corpus, const Tokenizer& tokenizer, int threads,
                           const std::function<void(std::span<const Token>)>& use, std::vector<DocumentMark>* marks) {
  const CorpusSize size = Pipeline(corpus, tokenizer, use, marks).run(threads);
  if (size.documents > 1 && !tokenizer.end_of_text() && !tokenizer.start_of_text()) {
    log::warn(
        "the tokenizer has no end-of-text token, so nothing stands between the documents; name one as eos_token in a "
        "tokenizer_config.json beside the tokenizer.json");
  }
  return size;
}

std::function<bool(std::string&)> lines_of(const Corpus& corpus) {
  const auto whole_lines = [](std::string_view text) { return text.rfind('\n') + 1; };
  return [&corpus, reader = std::make_shared<DocumentReader>(corpus, whole_lines),
          empty_records = std::make_shared<EmptyRecords>(corpus.field),
          lines = std::make_shared<std::istringstream>()](std::string& line) {
    while (!std::getline(*lines, line)) {
      std::optional<Passage> passage = reader->next();
      if (!passage) {
        empty_records->finish();
        return false;
      }
      passage->unwrap(corpus.field);
      empty_records->note(*passage);
      *lines = std::istringstream(std::move(passage->content));
    }
    return true;
  };
}

}  // namespace lockstep
