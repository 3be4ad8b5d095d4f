// Sentences and their translations. A sample's tokens are its source and its labels are its target, each with the token
// that ends it.

#include <cstring>
#include <deque>
#include <numeric>

#include "data/mixture.h"
#include "data/parallel.h"
#include "data/source_keys.h"
#include "data/split_files.h"
#include "data/splits.h"
#include "data/token_stream.h"
#include "lockstep/core/log.h"
#include "lockstep/core/units.h"
#include "lockstep/text/sentence_pairs.h"

namespace lockstep::sources::parallel_text {
namespace {

struct ParallelTextConfig {
  SplitFiles files;
  double eval_fraction = 0;
  int64_t context = 0;
  int64_t vocabulary = 0;               ///< The largest vocabulary of a newly trained tokenizer.
  std::string source_field = "source";  ///< A record's key or column.
  std::string target_field = "target";
};

/// Where a pair lies in a stream. The target follows the source.
struct PairPlace {
  int64_t first;
  std::int32_t source;
  std::int32_t target;

  int64_t length() const { return std::max(source, target); }
};

class TokenPairs final : public Dataset {
 public:
  TokenPairs(std::shared_ptr<const TokenStream> stream, std::vector<PairPlace> pairs)
      : stream_(std::move(stream)), pairs_(std::move(pairs)) {}

  int64_t size() const override { return std::ssize(pairs_); }
  int64_t length(int64_t index) const override { return pairs_[index].length(); }

  void read(int64_t index, const Sample& sample) const override {
    const auto [first, source, target] = pairs_[index];
    std::vector<Token> tokens(source + target);
    stream_->read(first, tokens);
    sample.put_tokens(field::kTokens, std::span(tokens).first(source));
    sample.put_tokens(field::kLabels, std::span(tokens).last(target));
  }

 private:
  std::shared_ptr<const TokenStream> stream_;
  std::vector<PairPlace> pairs_;
};

struct EncodedPair {
  SentencePair text;
  std::vector<Token> source;
  std::vector<Token> target;
};

/// Reads and tokenizes the next few megabytes of pairs. Empty at the end of the input.
std::vector<EncodedPair> encode_some(PairReader& reader, const Tokenizer& tokenizer, int threads) {
  std::vector<EncodedPair> pairs;
  for (std::size_t bytes = 0; bytes < 4 * kMebibyte;) {
    std::optional<SentencePair> text = reader.next();
    if (!text) break;
    bytes += sizeof(EncodedPair) + text->source.size() + text->target.size();
    pairs.push_back({std::move(*text)});
  }
  for_each_in_parallel(pairs, threads, [&](EncodedPair& pair) {
    pair.source = encode_sentence(pair.text.source, tokenizer);
    pair.target = encode_sentence(pair.text.target, tokenizer);
  });
  return pairs;
}

bool is_quoted(const std::string& text) { return text.size() > 1 && text.front() == '"' && text.back() == '"'; }

bool is_escaped_cell(const std::string& text) { return is_quoted(text) && text.find(R"("")", 1) != std::string::npos; }

/// Collects the tokens of both splits into one stream, in unnamed temporary files.
class PairCollector {
 public:
  PairCollector(const ParallelTextConfig& config, const Tokenizer& tokenizer, Data& data)
      : config_(config), tokenizer_(tokenizer), data_(data), spool_(tokenizer.vocabulary()) {}

  void add_training(const FileGroup& entry, int threads) {
    entries_.push_back({entry.name, entry.weight});
    if (!entry.paths.empty())
      at_place("data.train", [&] { read("data.train", entry, config_.eval_fraction, threads); });
  }

  /// Call it after all of the training pairs have been added.
  void add_evaluation(const FileGroup& set, int threads) {
    at_place("data.eval", [&] { read(set.name.empty() ? "data.eval" : "data.eval." + set.name, set, 1, threads); });
    end_set(set.name);
  }

  void finish(bool is_mix) {
    end_set("");
    spool_.close();
    data_.layout = layout_with_length_buckets(longest_);
    data_.leak = describe_leak(copies_, data_.eval_samples(), "sentence");
    if (data_.skips_training) {
      data_.train = data_.eval_sets.front().samples;
      data_.text.tokens_per_sample = 1;  // Evaluation asks only whether the samples are text.
      return;
    }
    std::vector<MixPart> parts;
    std::vector<PairPlace> all;
    for (const Entry& entry : entries_) {
      if (is_mix)
        parts.push_back({entry.name, entry.weight.value(), std::make_shared<TokenPairs>(spool_.stream(), entry.pairs)});
      if (!is_mix) all.insert(all.end(), entry.pairs.begin(), entry.pairs.end());
    }
    if (is_mix) {
      train_on_mix(std::move(parts), data_);
      for (std::size_t part = 0; part < entries_.size(); ++part)
        data_.text.tokens_per_sample += data_.mix[part].weight * mean_target(entries_[part].pairs);
      return;
    }
    if (all.empty()) refuse("data.eval_fraction ({}) leaves no pair to train on; lower it", config_.eval_fraction);
    data_.text.tokens_per_sample = mean_target(all);
    data_.train = std::make_shared<TokenPairs>(spool_.stream(), std::move(all));
  }

 private:
  /// An entry of data.train.
  struct Entry {
    std::string name;
    std::optional<double> weight;
    std::vector<PairPlace> pairs;
  };

  static double mean_target(const std::vector<PairPlace>& pairs) {
    double mean = 0;
    for (const PairPlace& pair : pairs) mean += pair.target / static_cast<double>(pairs.size());
    return mean;
  }

  void read(const std::string& key, const FileGroup& files, double eval_fraction, int threads) {
    for (const auto* paths : {&files.paths, &files.targets}) std::ranges::for_each(*paths, require_plain_file);
    PairReader reader(files.paths, files.targets, {config_.source_field, config_.target_field});
    int64_t kept = 0;
    int64_t blank = 0;
    int64_t too_long = 0;
    int64_t quoted = 0;
    bool doubles_quotes = false;
    const int64_t evaluated_before = std::ssize(eval_);
    for (std::vector<EncodedPair> pairs; !(pairs = encode_some(reader, tokenizer_, threads)).empty();) {
      for (EncodedPair& pair : pairs) {
        if (pair.text.source.empty() || pair.text.target.empty()) {
          ++blank;
        } else if (std::max(std::ssize(pair.source), std::ssize(pair.target)) > config_.context) {
          ++too_long;
        } else {
          ++kept;
          quoted += is_quoted(pair.text.source) && is_quoted(pair.text.target) ? 1 : 0;
          doubles_quotes |= is_escaped_cell(pair.text.source) || is_escaped_cell(pair.text.target);
          add(std::move(pair), eval_fraction);
        }
      }
    }
    const std::string dropped = fmt::format("{} with a blank side and {} with more than the {} tokens of model.context",
                                            format_count(blank), format_count(too_long), config_.context);
    if (kept == 0) refuse("{} holds no pair that can be used, but {}", files.paths.front().string(), dropped);
    const int64_t evaluated = std::ssize(eval_) - evaluated_before;
    log::info(
        "{} has {}{}{}", key, count_of(kept, "pair"),
        eval_fraction > 0 && eval_fraction < 1 ? fmt::format(", {} of them held out", format_count(evaluated)) : "",
        blank + too_long > 0 ? "; dropped are " + dropped : "");
    if (eval_fraction > 0 && evaluated == 0) {
      log::warn("data.eval_fraction ({}) holds out no pair, so nothing is evaluated; raise it, or give data.eval",
                eval_fraction);
    }
    if (doubles_quotes || quoted == kept) {
      log::warn(
          "{} has cells in quotes, as spreadsheets write them, and the quotes count as text; name its columns {} and "
          "{} in a first line",
          key, config_.source_field, config_.target_field);
    }
    data_.dropped_samples += blank + too_long;
  }

  /// Makes a set of the evaluated pairs so far, if there are any.
  void end_set(const std::string& name) {
    if (eval_.empty()) return;
    std::ranges::stable_sort(eval_, {}, &PairPlace::length);  // So that a micro-batch has little padding.
    data_.eval_sets.push_back({.name = name,
                               .samples = std::make_shared<TokenPairs>(spool_.stream(), std::exchange(eval_, {})),
                               .references = std::exchange(references_, {})});
  }

  void add(EncodedPair pair, double eval_fraction) {
    // The source alone decides, so an evaluated sentence is never trained on with another translation.
    const bool evaluated = is_held_out(pair.text.source, eval_fraction);
    if (!config_.files.eval.empty()) note_source(pair.text.source, evaluated);
    const int64_t first = spool_.append(pair.source);
    spool_.append(pair.target);
    (evaluated ? eval_ : entries_.back().pairs)
        .push_back(
            {first, static_cast<std::int32_t>(pair.source.size()), static_cast<std::int32_t>(pair.target.size())});
    longest_ = std::max({longest_, std::ssize(pair.source), std::ssize(pair.target)});
    data_.memory_bytes += int64_t{sizeof(PairPlace)};
    for (const std::span<const Token> tokens : {std::span(pair.source), std::span(pair.target)}) {
      data_.digest.add(std::as_bytes(tokens));
    }
    if (!evaluated) return;
    data_.memory_bytes += std::ssize(std::as_bytes(std::span(pair.source))) + std::ssize(pair.text.target);
    references_.push_back({std::move(pair.source), std::move(pair.text.target)});
  }

  /// Counts the evaluation sources that also occur in training. All training pairs must be noted first.
  void note_source(const std::string& source, bool evaluated) {
    const std::size_t hash = std::hash<std::string>{}(source);
    if (!evaluated) return trained_sources_.push_back(hash);
    if (eval_.empty() && data_.eval_sets.empty()) std::ranges::sort(trained_sources_);
    copies_ += std::ranges::binary_search(trained_sources_, hash) ? 1 : 0;
  }

  const ParallelTextConfig& config_;
  const Tokenizer& tokenizer_;
  Data& data_;
  TokenSpool spool_;
  std::vector<Entry> entries_;
  std::vector<PairPlace> eval_;  // This and the references belong to the set that is being read.
  std::vector<Reference> references_;
  int64_t longest_ = 1;
  std::vector<std::size_t> trained_sources_;
  int64_t copies_ = 0;
};

/// Trains on both sides of the training pairs. The same text gives the same tokenizer.
TokenizerFiles train_tokenizer(const ParallelTextConfig& config) {
  const std::vector<FileGroup> entries = entries_to_train_on(config.files.with_patterns_expanded());
  return at_place("data.train", [&] {
    std::deque<PairReader> readers;
    for (const FileGroup& entry : entries) {
      for (const auto* paths : {&entry.paths, &entry.targets}) std::ranges::for_each(*paths, require_plain_file);
      if (!entry.paths.empty())
        readers.emplace_back(entry.paths, entry.targets, PairFields{config.source_field, config.target_field});
    }
    log::info("training a vocabulary of up to {} on data.train", count_of(config.vocabulary, "piece"));
    const auto next_lines = [&](std::string& lines) {
      for (; !readers.empty(); readers.pop_front()) {
        while (const std::optional<SentencePair> pair = readers.front().next()) {
          if (pair->source.empty() || pair->target.empty()) continue;
          lines = pair->source + "\n" + pair->target;
          return true;
        }
      }
      return false;
    };
    return TokenizerFiles{
        {kPiecesFile, train_vocabulary(next_lines, config.vocabulary, /*at_most=*/true, /*threads=*/1)}};
  });
}

class ParallelText final : public DataSource {
 public:
  ParallelText(Keys& keys, const SourceContext& context) {
    const FileForms forms{
        .what_to_name =
            R"({"source": FILE, "target": FILE}, a file of records, or one with a tab between the two on each line)",
        .has_pairs = true};
    config_ = {SplitFiles(keys, forms), read_eval_fraction(keys, 0.05), context.model.as<TextModel>()->context};
    tokenizer_ = read_tokenizer(keys, /*bytes_by_default=*/false);
    config_.vocabulary = keys.integer(vocabulary_key(), 8000, {.min = 2, .max = 1'000'000});
    config_.source_field = keys.text(
        Key("source_field", "The key or column of a sentence, such as `translation.de`").describing_files(), "source");
    config_.target_field =
        keys.text(Key("target_field", "The key or column of its translation").describing_files(), "target");
    tokenizer_.train = std::bind_front(train_tokenizer, config_);
  }

  Data load(DataIndex index, const LoadLimits& limits) const override {
    SplitFiles files = config_.files;
    if (index.skips_training) files.train.clear();
    files = files.with_patterns_expanded();
    const std::shared_ptr<const Tokenizer> tokenizer =
        Tokenizer::make(index.tokenizer ? *index.tokenizer : tokenizer_.train());
    Data data{.skips_training = index.skips_training,
              .classes = tokenizer->vocabulary(),
              .text = {.start_token = end_of_sentence(*tokenizer)},
              .reads_files = true};
    PairCollector collector(config_, *tokenizer, data);
    if (!index.skips_training) {
      for (const FileGroup& entry : entries_to_train_on(files)) collector.add_training(entry, limits.threads);
    }
    for (const FileGroup& set : files.eval) collector.add_evaluation(set, limits.threads);
    collector.finish(config_.files.is_mix());
    return data;
  }

  const TokenizerChoice* tokenizer() const override { return &tokenizer_; }
  bool has_reference_translations() const override { return true; }

 private:
  bool can_evaluate_alone() const override { return !config_.files.eval.empty(); }

  ParallelTextConfig config_;
  TokenizerChoice tokenizer_;
};

}  // namespace

SourceType type() {
  return {.name = "parallel_text",
          .holds = "translations",
          .kinds = {ModelKind::kTranslator},
          .read = SourceType::make<ParallelText>,
          .match = [](const Path& /*path*/) { return SourceType::Match::kPossible; }};
}

}  // namespace lockstep::sources::parallel_text
