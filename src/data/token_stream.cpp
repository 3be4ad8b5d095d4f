#include "data/token_stream.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>

#include "data/mixture.h"
#include "data/multiple_choice.h"
#include "data/source_keys.h"
#include "data/splits.h"
#include "lockstep/core/log.h"
#include "lockstep/core/units.h"
#include "lockstep/text/corpus.h"

namespace lockstep {
namespace {

/// The tokens of a stream from `first` up to `end`.
struct Stretch {
  int64_t first = 0;
  int64_t end = 0;

  int64_t size() const { return end - first; }
};

/// Cuts stretches of a stream into windows of `context` tokens, each labelled with the tokens one further on. A
/// stretch's last window is padded, so every token but its first is predicted exactly once.
class TokenWindows final : public Dataset {
 public:
  TokenWindows(std::shared_ptr<const OpenedFiles> files, std::vector<Stretch> stretches, int64_t context)
      : files_(std::move(files)), stretches_(std::move(stretches)), context_(context) {
    for (const Stretch& stretch : stretches_) windows_before_.push_back(size() + ceil_div(stretch.size() - 1, context));
  }

  int64_t size() const override { return windows_before_.back(); }
  int64_t length(int64_t /*index*/) const override { return context_; }

  void read(int64_t index, const Sample& sample) const override {
    const auto place = std::ranges::upper_bound(windows_before_, index) - windows_before_.begin() - 1;
    const int64_t first = stretches_[place].first + (index - windows_before_[place]) * context_;
    std::vector<Token> tokens(std::min(context_ + 1, stretches_[place].end - first));
    files_->stream.read(first, tokens);
    sample.put_tokens(field::kTokens, std::span(tokens).first(tokens.size() - 1));
    sample.put_tokens(field::kLabels, std::span(tokens).subspan(1));
  }

  /// The length in bytes of the text that the labels decode to.
  int64_t text_bytes(const Tokenizer& tokenizer) const {
    int64_t bytes = 0;
    std::vector<Token> tokens;
    std::string text;
    const std::optional<Token> end = tokenizer.end_of_text();
    const std::optional<Token> start = tokenizer.start_of_text();
    const auto is_mark = [&](Token token) { return token == end || token == start; };
    for (const Stretch& stretch : stretches_) {
      for (int64_t first = stretch.first; first + 1 < stretch.end; first += std::ssize(tokens) - 1) {
        tokens.resize(std::min(kMebibyte, stretch.end - first));
        files_->stream.read(first, tokens);
        text.clear();
        for (std::size_t at = 1; at < tokens.size(); ++at) {
          if (!is_mark(tokens[at])) tokenizer.decode(tokens[at], is_mark(tokens[at - 1]), text);
        }
        bytes += std::ssize(text);
      }
    }
    return bytes;
  }

  /// The hashes of the documents that lie wholly within the stretches, sorted.
  std::vector<std::uint64_t> whole_documents() const {
    std::vector<std::uint64_t> hashes;
    auto stretch = stretches_.begin();
    int64_t first = 0;
    for (const DocumentMark& document : files_->documents) {
      while (stretch != stretches_.end() && stretch->end < document.end) ++stretch;
      if (stretch != stretches_.end() && stretch->first <= first) hashes.push_back(document.hash);
      first = document.end;
    }
    std::ranges::sort(hashes);
    return hashes;
  }

 private:
  std::shared_ptr<const OpenedFiles> files_;
  std::vector<Stretch> stretches_;          // In order, and of 2 tokens or more.
  std::vector<int64_t> windows_before_{0};  // The windows before each stretch, and then the total.
  int64_t context_;
};

/// An entry of data.train.
struct TextSource {
  std::string name;
  std::optional<double> weight;
  std::size_t files = 0;
  Stretch tokens;
  int64_t held_out = 0;  ///< How many of its last tokens are held out for evaluation.
};

/// Lists each source's files, except the evaluated ones, and appends them to `files`.
std::vector<TextSource> list_sources(const std::vector<FileGroup>& entries, const std::vector<Path>& evaluated,
                                     std::vector<Path>& files) {
  std::vector<TextSource> sources;
  std::vector<Path> all;
  std::vector<std::size_t> source_of;
  for (const FileGroup& entry : entries) {
    std::ranges::move(list_files(entry.paths), std::back_inserter(all));
    source_of.resize(all.size(), sources.size());
    sources.push_back({entry.describe(), entry.weight});
  }
  const std::vector<bool> kept = kept_for_training(all, evaluated);
  for (std::size_t index = 0; index < all.size(); ++index) {
    if (!kept[index]) continue;
    files.push_back(std::move(all[index]));
    ++sources[source_of[index]].files;
  }
  std::erase_if(sources, [](const TextSource& source) { return source.files == 0 && !source.weight; });
  return sources;
}

/// Finds each source's range of tokens, and how many of them to hold out. A split needs two tokens to predict one.
void split_sources(std::vector<TextSource>& sources, const std::vector<DocumentMark>& documents, double eval_fraction) {
  std::size_t files = 0;
  int64_t end = 0;
  auto document = documents.begin();
  for (TextSource& source : sources) {
    files += source.files;
    source.tokens.first = end;
    for (; document != documents.end() && document->file < files; ++document) end = document->end;
    source.tokens.end = end;
    const int64_t share = std::llround(eval_fraction * static_cast<double>(source.tokens.size()));
    source.held_out = share >= 2 && source.tokens.size() - share >= 2 ? share : 0;
  }
}

/// Returns the ranges to train on: all tokens except those held out of a file or of a copy of it. A file may be listed
/// twice, to give it more weight. The held-out part of a file is always its end.
std::vector<Stretch> trained_stretches(const std::vector<DocumentMark>& documents,
                                       const std::vector<Stretch>& held_out) {
  struct Content {
    Stretch tokens;
    std::uint64_t hash = 0;
  };
  std::vector<Content> files;
  for (std::size_t at = 0; at < documents.size(); ++at) {
    if (at == 0 || documents[at].file != documents[at - 1].file)
      files.push_back({{at == 0 ? 0 : documents[at - 1].end}});
    files.back().tokens.end = documents[at].end;
    files.back().hash = files.back().hash * 31 + documents[at].hash;
  }
  std::map<std::uint64_t, int64_t> held_of;
  auto held = held_out.begin();
  for (const auto& [tokens, hash] : files) {
    while (held != held_out.end() && held->end < tokens.end) ++held;
    if (held != held_out.end() && held->first < tokens.end)
      held_of[hash] = std::max(held_of[hash], tokens.end - held->first);
  }
  std::vector<Stretch> trained{{0, 0}};
  for (const auto& [tokens, hash] : files) {
    const int64_t left_out = held_of.contains(hash) ? std::min(held_of[hash], tokens.size()) : 0;
    trained.back().end = tokens.end - left_out;
    if (left_out > 0) trained.push_back({tokens.end, tokens.end});
  }
  return trained;
}

int64_t tokens_in(const std::vector<Stretch>& stretches) {
  int64_t tokens = 0;
  for (const Stretch& stretch : stretches) tokens += stretch.size();
  return tokens;
}

void log_sources(const std::vector<TextSource>& sources) {
  constexpr std::size_t kMostLines = 50;
  for (const TextSource& source : std::span(sources).first(std::min(kMostLines, sources.size()))) {
    log::info("{}: {}, {}{}", source.name, count_of(static_cast<int64_t>(source.files), "file"),
              count_of(source.tokens.size(), "token"),
              source.held_out > 0 ? fmt::format(", the last {} held out", format_count(source.held_out)) : "");
  }
  if (sources.size() > kMostLines) log::info("and {} more sources", sources.size() - kMostLines);
}

std::shared_ptr<OpenedFiles> open_stream(const std::vector<Path>& files, const OpenStream& open, Digest& digest) {
  // Opening a pipe would wait for a writer, and every rank has to read the same bytes.
  for (const Path& file : files) require_plain_file(file);
  auto opened = std::make_shared<OpenedFiles>(open(files, digest));
  if (opened->stream.size() < 2)
    refuse("{} holds fewer than 2 tokens, so there is nothing to predict", files.front().string());
  return opened;
}

/// The parts of `stretches` that lie within `bounds` and have a token to predict.
std::vector<Stretch> clip_stretches(const std::vector<Stretch>& stretches, const Stretch& bounds) {
  std::vector<Stretch> within;
  for (const Stretch& stretch : stretches) {
    const Stretch part{std::max(stretch.first, bounds.first), std::min(stretch.end, bounds.end)};
    if (part.size() >= 2) within.push_back(part);
  }
  return within;
}

/// Cuts the files of both splits into the samples of `data`.
class StreamCutter {
 public:
  StreamCutter(const OpenStream& open, const Tokenizer* tokenizer, int64_t context, Data& data)
      : open_(open), tokenizer_(tokenizer), context_(context), data_(data) {}

  /// Holds out a share of each source. `evaluated_files` are left out.
  void add_training(const SplitFiles& files, const std::vector<Path>& evaluated_files, double eval_fraction) {
    std::vector<TextSource> sources =
        at_place("data.train", [&] { return list_sources(files.train, evaluated_files, train_files_); });
    train_ = at_place("data.train", [&] { return open_stream(train_files_, open_, data_.digest); });
    split_sources(sources, train_->documents, eval_fraction);
    log_sources(sources);

    std::vector<Stretch> held_out;
    for (const TextSource& source : sources) {
      if (source.held_out == 0) continue;
      held_out.push_back({source.tokens.end - source.held_out, source.tokens.end});
      if (sources.size() > 1) data_.digest.add(std::as_bytes(std::span(&held_out.back(), 1)));
    }
    if (sources.size() > 1 && !held_out.empty()) data_.split[kSplitSources] = std::ssize(sources);
    const std::vector<Stretch> trained = trained_stretches(train_->documents, held_out);
    if (const int64_t copied = train_->stream.size() - tokens_in(trained) - tokens_in(held_out); copied > 0) {
      data_.split[kCopiedTokens] = copied;
      log::info("the split of data.train {}", describe_split(data_.split));
    }
    const auto windows_within = [&](const Stretch& bounds) {
      return std::make_shared<TokenWindows>(train_, clip_stretches(trained, bounds), context_);
    };
    const auto all = windows_within({0, train_->stream.size()});
    if (all->size() == 0)
      refuse("all of data.train is held out, or a copy of that; list each file once, or set data.eval");
    if (eval_fraction > 0 && held_out.empty()) {
      refuse(
          "data.eval_fraction ({}) leaves fewer than 2 of the {} tokens of {} on one side; change it, or set it to 0",
          eval_fraction, sources.front().tokens.size(), sources.front().name);
    }
    trained_documents_ = all->whole_documents();
    data_.train = all;
    if (files.is_mix()) {
      std::vector<MixPart> parts;
      parts.reserve(sources.size());
      for (const TextSource& source : sources)
        parts.push_back({source.name, source.weight.value(), windows_within(source.tokens)});
      train_on_mix(std::move(parts), data_);
    }
    if (!held_out.empty()) add_set("", train_, std::move(held_out));
  }

  void add_evaluation(const std::string& name, const std::vector<Path>& files) {
    const std::shared_ptr<OpenedFiles> opened =
        files == train_files_ ? train_ : open_stream(files, open_, data_.digest);
    add_set(name, opened, {{0, opened->stream.size()}});
    if (opened != train_) opened->documents = std::vector<DocumentMark>();  // To free the memory.
  }

  /// `document` is what messages call one document.
  void finish(const char* document) {
    data_.leak = describe_leak(copies_, evaluated_documents_, document);
    if (train_) train_->documents = std::vector<DocumentMark>();
  }

 private:
  void add_set(const std::string& name, const std::shared_ptr<OpenedFiles>& opened, std::vector<Stretch> stretches) {
    const auto windows = std::make_shared<TokenWindows>(opened, std::move(stretches), context_);
    data_.eval_sets.push_back({name, windows, tokenizer_ != nullptr ? windows->text_bytes(*tokenizer_) : 0});
    for (const std::uint64_t hash : windows->whole_documents()) {
      ++evaluated_documents_;
      copies_ += std::ranges::binary_search(trained_documents_, hash) ? 1 : 0;
    }
  }

  const OpenStream& open_;
  const Tokenizer* tokenizer_;
  int64_t context_;
  Data& data_;
  std::vector<Path> train_files_;
  std::shared_ptr<OpenedFiles> train_;
  std::vector<std::uint64_t> trained_documents_;  // Their hashes, sorted.
  int64_t evaluated_documents_ = 0;
  int64_t copies_ = 0;
};

class ListedTokens final : public Dataset {
 public:
  explicit ListedTokens(std::vector<std::vector<Token>> samples) : samples_(std::move(samples)) {}

  int64_t size() const override { return std::ssize(samples_); }
  int64_t length(int64_t index) const override { return std::ssize(samples_[index]); }

  void read(int64_t index, const Sample& sample) const override {
    sample.put_tokens(field::kTokens, samples_[index]);
    sample.put_tokens(field::kLabels, {});
  }

 private:
  std::vector<std::vector<Token>> samples_;
};

}  // namespace

TokenSpool::TokenSpool(int64_t vocabulary)
    : shards_({.vocabulary = vocabulary}, TokenFileWriter::kMaxTokens, File::anonymous,
              [stream = stream_, vocabulary](const File& shard) {
                stream->append({shard, vocabulary});
              }) {}

int64_t TokenSpool::append(std::span<const Token> tokens) {
  try {
    shards_.append(tokens);
  } catch (const Error& error) {
    refuse("{}; set TMPDIR to a folder with room for the tokens", error.what());
  }
  return std::exchange(size_, size_ + std::ssize(tokens));
}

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

TokenStreamSource::TokenStreamSource(Keys& keys, const SourceContext& context, double usual_eval_fraction,
                                     bool bytes_by_default)
    : files_(keys, {.what_to_name = "a file, a folder, a pattern or a list of them",
                    .keeps_entries = true,
                    .has_questions = true}),
      eval_fraction_(read_eval_fraction(keys, usual_eval_fraction)),
      context_(context.model.as<TextModel>()->context) {
  tokenizer_ = read_tokenizer(keys, bytes_by_default);
}

Data TokenStreamSource::cut_into_samples(const DataIndex& index, int64_t vocabulary, const Tokenizer* tokenizer,
                                         const OpenStream& open, const char* document) const {
  SplitFiles files = files_;
  if (index.skips_training) files.train.clear();
  files = files.with_patterns_expanded();
  for (FileGroup& set : files.eval) set.paths = at_place("data.eval", [&] { return list_files(set.paths); });
  Data data{.skips_training = index.skips_training,
            .layout = SampleLayout::of_tokens(context_),
            .classes = vocabulary,
            .text = {.tokens_per_sample = static_cast<double>(context_)},
            .reads_files = true};

  StreamCutter cutter(open, tokenizer, context_, data);
  if (!index.skips_training) cutter.add_training(files, paths_of(files.eval), eval_fraction_);
  for (const FileGroup& set : files.eval) {
    at_place("data.eval", [&] {
      if (!set.holds_questions) return cutter.add_evaluation(set.name, set.paths);
      if (tokenizer == nullptr)
        refuse("questions need a tokenizer; set data.tokenizer to the one that made the tokens");
      data.eval_sets.emplace_back(load_questions(set.paths, *tokenizer, context_, data)).name = set.name;
      data.other_eval_layout = layout_with_length_buckets(context_);
    });
  }
  cutter.finish(document);
  if (index.skips_training) data.train = data.eval_sets.front().samples;
  return data;
}

Data load_listed_tokens(std::vector<std::vector<Token>> samples, const TextModel& model) {
  int64_t longest = 1;
  for (const std::vector<Token>& sample : samples) longest = std::max(longest, std::ssize(sample));
  return {.eval_sets = only_set(std::make_unique<ListedTokens>(std::move(samples))),
          .layout = model.as<Classifier>() != nullptr ? layout_of_labeled_texts(longest)
                                                      : layout_with_length_buckets(longest)};
}

}  // namespace lockstep
