#include "data/conversations.h"

#include <unordered_set>

#include "data/mixture.h"
#include "data/parallel.h"
#include "data/source_keys.h"
#include "data/splits.h"
#include "data/stored_conversations.h"
#include "lockstep/core/log.h"
#include "lockstep/core/units.h"
#include "lockstep/text/chat_template.h"
#include "lockstep/text/records.h"
#include "lockstep/text/text_file.h"

namespace lockstep {
namespace {

/// Shows the trained tokens in [[ ]]. Control characters are escaped, and the middle of a long run is left out.
std::string show_trained(const MaskedTokens& text, const Tokenizer& tokenizer) {
  constexpr std::size_t kEdge = 200;
  std::string shown;
  for (std::size_t at = 0; at < text.tokens.size();) {
    const bool is_trained = text.is_trained[at];
    std::string run;
    for (; at < text.tokens.size() && text.is_trained[at] == is_trained; ++at)
      tokenizer.decode(text.tokens[at], /*starts_text=*/at == 0, run);
    if (run.size() > 3 * kEdge) run.replace(kEdge, run.size() - 2 * kEdge, " ... ");
    shown += is_trained ? "[[" : "";
    for (const char byte : valid_utf8(run)) {
      const bool is_control = byte != '\n' && std::iscntrl(static_cast<unsigned char>(byte)) != 0;
      shown += is_control ? fmt::format("\\x{:02x}", byte) : std::string(1, byte);
    }
    shown += is_trained ? "]]" : "";
  }
  return shown;
}

}  // namespace

/// Tokenizes the records of both splits into one stream.
class ConversationSource::Collector {
 public:
  Collector(const ConversationSource& source, const TokenizerFiles& tokenizer, int threads, Data& data)
      : source_(source), chat_(tokenizer), threads_(threads), data_(data), spool_(chat_.tokenizer()->vocabulary()) {
    data_.classes = chat_.tokenizer()->vocabulary();
    data_.text = {.added_tokens = chat_.tokenizer()->tokens_added(),
                  .end_of_turn = chat_.end_of_turn(),
                  .has_new_tokens = has_added_template(tokenizer)};
  }

  void add_training(const FileGroup& entry) {
    const std::vector<ConversationPlace> places = read("data.train", entry.paths, source_.eval_fraction_);
    training_.insert(training_.end(), places.begin(), places.end());
    if (!entry.weight) return;
    parts_.push_back({entry.name, *entry.weight, dataset_of(places)});
    mean_trained_.push_back(mean_trained(places));
  }

  /// Call it after all of the training files have been added.
  void add_evaluation(const FileGroup& set) {
    read(set.name.empty() ? "data.eval" : "data.eval." + set.name, set.paths, 1);
    end_set(set.name);
  }

  void finish() {
    if (source_.eval_fraction_ > 0 && evaluated_.empty()) {
      log::warn("data.eval_fraction ({}) holds out no {}, so nothing is evaluated; raise it, or give data.eval",
                source_.eval_fraction_, source_.form_.sample);
    }
    end_set("");
    spool_.close();
    lay_out();
    data_.leak = describe_leak(copies_, data_.eval_samples(), "prompt");
    if (data_.skips_training) {
      data_.train = data_.eval_sets.front().samples;
      data_.text.tokens_per_sample = 1;  // Evaluation asks only whether the samples are text.
    } else if (!parts_.empty()) {
      train_on_mix(std::move(parts_), data_);
      for (std::size_t part = 0; part < data_.mix.size(); ++part)
        data_.text.tokens_per_sample += data_.mix[part].weight * mean_trained_[part];
    } else {
      if (training_.empty())
        refuse("data.eval_fraction ({}) leaves nothing to train on; lower it", source_.eval_fraction_);
      data_.text.tokens_per_sample = mean_trained(training_);
      data_.train = dataset_of(std::move(training_));
    }
  }

 private:
  struct Encoded {
    PlacedRecord record;
    std::vector<MaskedTokens> texts;
    std::string questions;
    bool has_answer = true;
    bool is_cut = false;
  };

  /// How many records had some fault, and where the first was.
  struct Tally {
    void add(const std::string& place) { first = count++ == 0 ? place : first; }

    int64_t count = 0;
    std::string first;
  };

  struct Reading {
    double eval_fraction = 0;
    std::vector<ConversationPlace> training;
    int64_t kept = 0;
    Tally unanswered;
    Tally cut;
    Tally too_long;
  };

  static double mean_trained(const std::vector<ConversationPlace>& places) {
    double mean = 0;
    for (const ConversationPlace& place : places) mean += place.trained / static_cast<double>(places.size());
    return mean;
  }

  std::shared_ptr<const Dataset> dataset_of(std::vector<ConversationPlace> places) const {
    return std::make_shared<StoredConversations>(spool_.stream(), std::move(places));
  }

  /// Runs on any thread. A text keeps its tokens up to the last trained one within the context.
  void encode(Encoded& encoded) const {
    for (const Conversation& conversation : source_.form_.read(encoded.record.parse())) {
      encoded.questions = conversation.questions();
      const bool is_empty = conversation.is_plain() && conversation.prompt.empty() && conversation.completion.empty();
      encoded.has_answer &=
          source_.trains_on_all_ ? !is_empty : !conversation.answers.empty() || !conversation.completion.empty();
      if (!encoded.has_answer) return;
      MaskedTokens& text = encoded.texts.emplace_back(chat_.encode(conversation, source_.context_));
      encoded.is_cut |= std::ssize(text.tokens) > source_.context_;
      if (source_.trains_on_all_) text.is_trained.assign(text.tokens.size(), true);
      text.is_trained.resize(std::max<std::size_t>(1, std::min<std::size_t>(text.tokens.size(), source_.context_)));
      text.is_trained.front() = false;  // Nothing comes before it.
      while (!text.is_trained.empty() && !text.is_trained.back()) text.is_trained.pop_back();
      text.tokens.resize(text.is_trained.size());
    }
  }

  void add(const Encoded& encoded, Reading& reading) {
    const std::string& place = encoded.record.place;
    const auto is_untrained = [](const MaskedTokens& text) { return text.tokens.empty(); };
    if (!encoded.has_answer || std::ranges::any_of(encoded.texts, is_untrained))
      return (encoded.is_cut ? reading.too_long : reading.unanswered).add(place);
    if (encoded.is_cut) reading.cut.add(place);
    ++reading.kept;

    // The questions alone decide, so an evaluated prompt is never trained on with another answer.
    const bool is_evaluated = is_held_out(encoded.questions, reading.eval_fraction);
    if (!source_.files_.eval.empty()) {
      const std::size_t hash = std::hash<std::string>{}(encoded.questions);
      if (!is_evaluated) trained_questions_.insert(hash);
      copies_ += is_evaluated && trained_questions_.contains(hash) ? 1 : 0;
    }
    (is_evaluated ? evaluated_ : reading.training).push_back(store(encoded.texts));
    if (is_evaluated || !data_.text.example.empty()) return;
    data_.text.example_tokens = encoded.texts.front().tokens;
    data_.text.example_mask = encoded.texts.front().is_trained;
    data_.text.example = show_trained(encoded.texts.front(), *chat_.tokenizer());
  }

  ConversationPlace store(const std::vector<MaskedTokens>& texts) {
    ConversationPlace place;
    std::vector<Token> stored;
    for (std::size_t index = 0; index < texts.size(); ++index) {
      const auto& [tokens, is_trained] = texts[index];
      stored.insert(stored.end(), tokens.begin(), tokens.end());
      stored.insert(stored.end(), is_trained.begin(), is_trained.end());
      place.tokens.at(index) = static_cast<std::int32_t>(tokens.size());
      place.trained += static_cast<std::int32_t>(std::count(is_trained.begin(), is_trained.end(), true));
      data_.text.highest_token = std::max<int64_t>(data_.text.highest_token, std::ranges::max(tokens));
    }
    place.first = spool_.append(stored);
    data_.digest.add(std::as_bytes(std::span(stored)));
    data_.memory_bytes += int64_t{sizeof(ConversationPlace)};
    lengths_.push_back(place.length());
    return place;
  }

  /// Returns the samples that are not held out.
  std::vector<ConversationPlace> read(const std::string& key, const std::vector<Path>& files, double eval_fraction) {
    if (files.empty()) return {};
    Reading reading{eval_fraction};
    std::vector<Encoded> pending;
    std::size_t pending_bytes = 0;
    const auto add_pending = [&] {
      for_each_in_parallel(pending, threads_,
                           [&](Encoded& each) { at_place(each.record.place, [&] { encode(each); }); });
      for (const Encoded& each : std::exchange(pending, {})) add(each, reading);
      pending_bytes = 0;
    };
    at_place(key, [&] {
      for (const Path& file : files) {
        require_plain_file(file);
        read_records(file, [&](PlacedRecord record) {
          pending_bytes += sizeof(Encoded) + record.bytes;
          pending.push_back({std::move(record)});
          if (pending_bytes > kMebibyte) add_pending();
          return true;
        });
      }
      add_pending();
    });
    report(key, files.front(), reading);
    return std::move(reading.training);
  }

  void report(const std::string& key, const Path& file, const Reading& reading) {
    const auto& [eval_fraction, training, kept, unanswered, cut, too_long] = reading;
    const char* sample = source_.form_.sample;
    if (kept == 0) {
      refuse(
          "{}: {} holds no {} that can be used, but {} with no answer and {} whose answer lies beyond the {} of "
          "model.context",
          key, file.string(), sample, format_count(unanswered.count), format_count(too_long.count),
          count_of(source_.context_, "token"));
    }
    const bool holds_out = eval_fraction > 0 && eval_fraction < 1;
    log::info("{} has {}{}", key, count_of(kept, sample),
              holds_out ? fmt::format(", {} of them held out", format_count(kept - std::ssize(training))) : "");
    const auto warn = [&](const Tally& tally, const std::string& fate) {
      if (tally.count > 0)
        log::warn("{}: {} {}. The first is {}", key, count_of(tally.count, sample), fate, tally.first);
    };
    warn(unanswered, "with no answer dropped");
    warn(cut, fmt::format("cut to the {} tokens of model.context; raise it to keep all", source_.context_));
    warn(too_long, fmt::format("dropped, with no answer within the {} tokens of model.context", source_.context_));
    data_.dropped_samples += unanswered.count + too_long.count;
  }

  /// Makes a set of the evaluated samples so far, if there are any.
  void end_set(const std::string& name) {
    if (evaluated_.empty()) return;
    std::ranges::stable_sort(evaluated_, {}, &ConversationPlace::length);  // So that a micro-batch has little padding.
    data_.eval_sets.push_back({.name = name, .samples = dataset_of(std::exchange(evaluated_, {}))});
  }

  void lay_out() {
    std::vector<int64_t> buckets = fit_length_buckets(std::move(lengths_));
    SampleLayout& layout = data_.layout = SampleLayout::of_tokens(buckets.back());
    if (source_.form_.is_preference) {
      layout.fields.push_back({field::kRejectedTokens, i32({buckets.back()})});
      layout.fields.push_back({field::kRejectedLabels, i32({buckets.back()}), /*holds_labels=*/true});
      layout.fields.push_back({field::kPreferred, i32({}), /*holds_labels=*/true});
    }
    buckets.pop_back();
    layout.shorter_lengths = std::move(buckets);
    layout.pads_tightly = true;
  }

  const ConversationSource& source_;
  const ChatTemplate chat_;
  int threads_;
  Data& data_;
  TokenSpool spool_;
  std::vector<ConversationPlace> training_;
  std::vector<ConversationPlace> evaluated_;  // Those of the set that is being read.
  std::vector<MixPart> parts_;
  std::vector<double> mean_trained_;  // For each part.
  std::vector<int64_t> lengths_;
  std::unordered_set<std::size_t> trained_questions_;  // Their hashes.
  int64_t copies_ = 0;
};

ConversationSource::ConversationSource(Keys& keys, const SourceContext& context, const ConversationForm& form)
    : form_(form),
      files_(keys, {.what_to_name = "a file of records"}),
      eval_fraction_(read_eval_fraction(keys, 0.05)),
      context_(context.model.as<TextModel>()->context),
      tokenizer_(read_tokenizer(keys, /*bytes_by_default=*/!context.fine_tunes)) {}

Data ConversationSource::load(DataIndex index, const LoadLimits& limits) const {
  SplitFiles files = files_;
  if (index.skips_training) files.train.clear();
  files = files.with_patterns_expanded();
  TokenizerFiles tokenizer = index.tokenizer.value_or(TokenizerFiles{});
  prepare_for_chat(tokenizer);
  Data data{.skips_training = index.skips_training, .reads_files = true};
  Collector collector(*this, tokenizer, limits.threads, data);
  for (const FileGroup& entry : entries_to_train_on(files)) collector.add_training(entry);
  for (const FileGroup& set : files.eval) collector.add_evaluation(set);
  collector.finish();
  return data;
}

SourceType::Match ConversationSource::match(const Path& path, const ConversationForm& form) {
  using enum SourceType::Match;
  SourceType::Match match = kNo;
  if (std::error_code pipe; !std::filesystem::is_regular_file(path, pipe)) return match;
  try {
    read_records(path, [&](const PlacedRecord& record) {
      const nlohmann::ordered_json fields = record.parse();
      form.read(fields);
      match = fields.contains("text") ? kPossible : kCertain;
      return false;
    });
  } catch (const Error&) {
    return kNo;
  }
  return match;
}

}  // namespace lockstep
