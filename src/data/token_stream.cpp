#include "data/token_stream.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <set>

#include "data/sources.h"
#include "lockstep/core/log.h"
#include "lockstep/core/units.h"
#include "lockstep/text/corpus.h"

namespace lockstep {
namespace {

/// Cuts a stretch of a stream into windows of `context` tokens, each labelled with the tokens one further on. The last
/// window is padded, so every token but the first is predicted exactly once.
class TokenWindows final : public Dataset {
 public:
  TokenWindows(std::shared_ptr<const TokenStream> stream, int64_t first, int64_t end, int64_t context)
      : stream_(std::move(stream)), first_(first), end_(end), context_(context) {}

  int64_t size() const override { return ceil_div(end_ - first_ - 1, context_); }

  void read(int64_t index, std::span<std::byte> input, std::span<std::int32_t> labels) const override {
    const int64_t first = first_ + index * context_;
    std::vector<Token> tokens(std::min(context_ + 1, end_ - first));
    stream_->read(first, tokens);
    write_padded(std::span(tokens).first(tokens.size() - 1), input);
    write_padded(std::span(tokens).subspan(1), std::as_writable_bytes(labels));
  }

  /// Of the text that the labels stand for.
  int64_t text_bytes(const Tokenizer& tokenizer) const {
    int64_t bytes = 0;
    std::vector<Token> tokens;
    std::string text;
    const std::optional<Token> end = tokenizer.end_of_text();
    const std::optional<Token> start = tokenizer.start_of_text();
    const auto is_mark = [&](Token token) { return token == end || token == start; };
    for (int64_t first = first_; first + 1 < end_; first += std::ssize(tokens) - 1) {
      tokens.resize(std::min(kMebibyte, end_ - first));
      stream_->read(first, tokens);
      text.clear();
      for (std::size_t at = 1; at < tokens.size(); ++at) {
        if (!is_mark(tokens[at])) tokenizer.decode(tokens[at], is_mark(tokens[at - 1]), text);
      }
      bytes += std::ssize(text);
    }
    return bytes;
  }

 private:
  std::shared_ptr<const TokenStream> stream_;
  int64_t first_;
  int64_t end_;
  int64_t context_;
};

/// A folder or a pattern for training may well take in the evaluation's files. If it has no others, they are meant.
std::vector<Path> without_evaluated(std::vector<Path> train, const std::vector<Path>& eval) {
  const auto identity = [](const Path& file) {
    std::error_code shown_when_read;
    return std::filesystem::weakly_canonical(file, shown_when_read);
  };
  std::set<Path> evaluated;
  for (const Path& file : eval) evaluated.insert(identity(file));
  std::vector<Path> rest = train;
  const auto left_out = static_cast<int64_t>(
      std::erase_if(rest, [&](const Path& file) { return !evaluated.empty() && evaluated.contains(identity(file)); }));
  if (rest.empty()) return train;
  if (left_out > 0) log::info("training leaves out {} that data.eval names too", count_of(left_out, "file"));
  return rest;
}

std::shared_ptr<const TokenStream> open_stream(const std::vector<Path>& files, const OpenStream& open, Digest& digest) {
  // Opening a pipe would wait for a writer, and every rank has to read the same bytes.
  for (const Path& file : files) require_plain_file(file);
  const auto stream = std::make_shared<const TokenStream>(open(files, digest));
  if (stream->size() < 2)
    refuse("{} holds fewer than 2 tokens, so there is nothing to predict", files.front().string());
  return stream;
}

class ListedTokens final : public Dataset {
 public:
  explicit ListedTokens(std::vector<std::vector<Token>> samples) : samples_(std::move(samples)) {}

  int64_t size() const override { return std::ssize(samples_); }
  int64_t length(int64_t index) const override { return std::ssize(samples_[index]); }

  void read(int64_t index, std::span<std::byte> input, std::span<std::int32_t> labels) const override {
    write_padded(samples_[index], input);
    std::ranges::fill(labels, kNoLabel);
  }

 private:
  std::vector<std::vector<Token>> samples_;
};

}  // namespace

void TokenStream::append(TokenFile file) {
  ends_.push_back(size() + file.size());
  files_.push_back(std::move(file));
}

void TokenStream::read(int64_t first, std::span<Token> tokens) const {
  for (auto index = std::ranges::upper_bound(ends_, first) - ends_.begin(); !tokens.empty(); ++index) {
    const int64_t count = std::min(std::ssize(tokens), ends_[index] - first);
    files_[index].read(first - (ends_[index] - files_[index].size()), tokens.first(count));
    tokens = tokens.subspan(count);
    first += count;
  }
}

Data data_of_streams(const TokenStreamConfig& config, int64_t vocabulary, const Tokenizer* tokenizer,
                     const OpenStream& open) {
  Data data{.layout = {i32({config.context}), {config.context}},
            .classes = vocabulary,
            .tokens_per_sample = static_cast<double>(config.context),
            .reads_files = true};
  const std::vector<Path> eval_files = at_place("data.eval", [&] { return list_files(config.eval); });
  const auto train = at_place("data.train", [&] {
    return open_stream(without_evaluated(list_files(config.train), eval_files), open, data.digest);
  });
  int64_t train_end = train->size();
  std::unique_ptr<TokenWindows> eval;
  if (!config.eval.empty()) {
    const auto stream = config.eval == config.train
                            ? train
                            : at_place("data.eval", [&] { return open_stream(eval_files, open, data.digest); });
    eval = std::make_unique<TokenWindows>(stream, 0, stream->size(), config.context);
  } else if (config.eval_fraction > 0) {
    train_end -= std::llround(config.eval_fraction * static_cast<double>(train->size()));
    if (train_end < 2 || train->size() - train_end < 2) {
      refuse(
          "data.eval_fraction ({}) leaves fewer than 2 of the {} tokens of {} on one side; change it, or set it to 0",
          config.eval_fraction, train->size(), config.train.front().string());
    }
    eval = std::make_unique<TokenWindows>(train, train_end, train->size(), config.context);
  }
  if (eval && tokenizer != nullptr) data.eval_text_bytes = eval->text_bytes(*tokenizer);
  data.train = std::make_unique<TokenWindows>(train, 0, train_end, config.context);
  data.eval = std::move(eval);
  return data;
}

Data load_listed_tokens(std::vector<std::vector<Token>> samples) {
  int64_t longest = 1;
  for (const std::vector<Token>& sample : samples) longest = std::max(longest, std::ssize(sample));
  return {.eval = std::make_unique<ListedTokens>(std::move(samples)), .layout = bucketed_layout(longest)};
}

}  // namespace lockstep
