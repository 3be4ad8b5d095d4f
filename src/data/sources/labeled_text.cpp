// Texts, each with the label of its class.

#include <fmt/ranges.h>

#include <unordered_set>

#include "data/mixture.h"
#include "data/source_keys.h"
#include "data/splits.h"
#include "data/token_stream.h"
#include "lockstep/core/log.h"
#include "lockstep/core/units.h"
#include "lockstep/text/folding.h"
#include "lockstep/text/records.h"
#include "lockstep/text/sentence_pairs.h"

namespace lockstep::sources::labeled_text {
namespace {

struct LabeledTextConfig {
  SplitFiles files;
  double eval_fraction = 0;
  int64_t context = 0;
  std::vector<std::string> class_names;  ///< The model's, if it has any.
  std::string text_field;
  std::string label_field;
};

struct TextPlace {
  int64_t first = 0;
  std::int32_t tokens = 0;
  std::int32_t label = 0;
};

class StoredTexts final : public Dataset {
 public:
  StoredTexts(std::shared_ptr<const TokenStream> stream, std::vector<TextPlace> places)
      : stream_(std::move(stream)), places_(std::move(places)) {}

  int64_t size() const override { return std::ssize(places_); }
  int64_t length(int64_t index) const override { return places_[index].tokens; }
  std::int32_t label(int64_t index) const override { return places_[index].label; }

  void read(int64_t index, const Sample& sample) const override {
    std::vector<Token> tokens(places_[index].tokens);
    stream_->read(places_[index].first, tokens);
    sample.put_tokens(field::kTokens, tokens);
    sample.get<std::int32_t>(field::kLabels).front() = places_[index].label;
  }

 private:
  std::shared_ptr<const TokenStream> stream_;
  std::vector<TextPlace> places_;
};

/// A table's cell is text, so a value of any plain type is taken as its text.
std::string cell_under(const nlohmann::ordered_json& record, const std::string& key, const char* setting) {
  if (!record.contains(key)) refuse(R"(it has no "{}"; name the right key or column in data.{})", key, setting);
  const nlohmann::ordered_json& value = record[key];
  if (value.is_structured()) refuse(R"(its "{}" must be one value, and is an {})", key, value.type_name());
  return value.is_null() ? "" : value.is_string() ? std::string(trimmed(value.get<std::string>())) : value.dump();
}

/// Tokenizes both splits into one stream. Until finish(), a text's label counts the distinct labels in their order of
/// appearance.
class TextCollector {
 public:
  TextCollector(const LabeledTextConfig& config, const Tokenizer& tokenizer, Data& data)
      : config_(config), tokenizer_(tokenizer), data_(data), spool_(tokenizer.vocabulary()) {}

  void add_training(const FileGroup& entry) {
    training_.push_back({entry.name, entry.weight});
    if (evaluation_.empty() && config_.eval_fraction > 0) evaluation_.emplace_back();
    read("data.train", entry.paths, config_.eval_fraction);
  }

  void add_evaluation(const FileGroup& set) {
    evaluation_.push_back({set.name});
    read("data.eval", set.paths, 1);
  }

  void finish() {
    spool_.close();
    data_.layout = layout_of_labeled_texts(longest_);
    const std::vector<std::int32_t> classes = number_the_classes();
    const auto dataset_of = [&](std::vector<TextPlace> places) {
      for (TextPlace& place : places) place.label = classes[place.label];
      return std::make_shared<StoredTexts>(spool_.stream(), std::move(places));
    };
    for (Part& set : evaluation_) {
      std::ranges::stable_sort(set.places, {}, &TextPlace::tokens);  // So that a micro-batch has little padding.
      if (set.places.empty()) log::warn("data.eval_fraction holds out no text, so nothing is evaluated; raise it");
      if (!set.places.empty()) data_.eval_sets.push_back({set.name, dataset_of(std::move(set.places))});
    }
    data_.leak = describe_leak(copies_, data_.eval_samples(), "text");
    std::vector<MixPart> parts;
    std::vector<TextPlace> all;
    for (const Part& entry : training_) {
      if (entry.weight) parts.push_back({entry.name, *entry.weight, dataset_of(entry.places)});
      all.insert(all.end(), entry.places.begin(), entry.places.end());
    }
    if (!parts.empty()) return train_on_mix(std::move(parts), data_);
    if (all.empty() && !data_.skips_training) refuse("data.eval_fraction leaves no text to train on; lower it");
    data_.train = data_.skips_training ? data_.eval_sets.front().samples : dataset_of(std::move(all));
  }

 private:
  struct Part {
    std::string name;
    std::optional<double> weight;
    std::vector<TextPlace> places;
  };
  struct Label {
    std::int32_t appearance = 0;
    std::string first_place;
    bool is_trained_on = false;
    int64_t texts = 0;
  };

  void read(const std::string& key, const std::vector<Path>& files, double eval_fraction) {
    int64_t kept = 0;
    int64_t blank = 0;
    int64_t cut = 0;
    int64_t held_out = 0;
    for (const Path& file : files) {
      at_place(key, [&] {
        require_plain_file(file);
        read_records(file, [&](const PlacedRecord& record) {
          at_place(record.place, [&] {
            const nlohmann::ordered_json fields = record.parse();
            const std::string text = cell_under(fields, config_.text_field, "field");
            const std::string label = cell_under(fields, config_.label_field, "label");
            if (text.empty() || label.empty()) return static_cast<void>(++blank);
            ++kept;
            const bool is_evaluated = is_held_out(text, eval_fraction);
            held_out += is_evaluated ? 1 : 0;
            cut += add(text, label, record.place, is_evaluated) ? 1 : 0;
          });
          return true;
        });
      });
    }
    if (files.empty()) return;
    if (kept == 0) refuse("{}: {} holds no text with a label; check the path", key, files.front().string());
    log::info(
        "{} has {}{}", key, count_of(kept, "labeled text"),
        eval_fraction > 0 && eval_fraction < 1 ? fmt::format(", {} of them held out", format_count(held_out)) : "");
    if (blank > 0) log::warn("{}: {} with a blank text or label dropped", key, count_of(blank, "record"));
    if (cut > 0) log::warn("{}: {} cut to the {} tokens of model.context", key, count_of(cut, "text"), config_.context);
    data_.dropped_samples += blank;
  }

  /// Returns whether the text was cut.
  bool add(const std::string& text, std::string name, const std::string& place, bool is_evaluated) {
    constexpr std::size_t kMostClasses = 100'000;
    if (const std::optional<int64_t> number = whole_number_in(name)) name = std::to_string(*number);
    if (name == "-1" && std::ranges::count(config_.class_names, name) == 0) {
      refuse(
          R"(its label is -1, which often marks a text that has none; if it is a class, list it as "-1" in model.class_names)");
    }
    Label& label = labels_.try_emplace(name, Label{static_cast<std::int32_t>(labels_.size()), place}).first->second;
    if (labels_.size() > kMostClasses) refuse("there are over {} labels; check data.label", format_count(kMostClasses));
    ++label.texts;
    label.is_trained_on |= !is_evaluated || config_.files.eval.empty();

    std::vector<Token> tokens;
    const bool is_cut = encode_for_encoder(text, tokenizer_, config_.context, tokens);
    (is_evaluated ? evaluation_ : training_)
        .back()
        .places.push_back({spool_.append(tokens), static_cast<std::int32_t>(tokens.size()), label.appearance});
    longest_ = std::max(longest_, std::ssize(tokens));
    data_.memory_bytes += int64_t{sizeof(TextPlace)};
    data_.digest.add(std::as_bytes(std::span(tokens)));
    data_.digest.add(std::as_bytes(std::span(name)));
    if (!config_.files.eval.empty()) {
      const std::size_t hash = std::hash<std::string>{}(text);
      if (!is_evaluated) trained_texts_.insert(hash);
      copies_ += is_evaluated && trained_texts_.contains(hash) ? 1 : 0;
    }
    return is_cut;
  }

  void refuse_labels_spelled_twice() const {
    std::map<std::string, std::string> spellings;
    for (const auto& [name, label] : labels_) {
      const std::string& other = spellings.try_emplace(folded(name), name).first->second;
      if (other == name) continue;
      refuse(R"({} has the label "{:.60}", and {} has "{:.60}"; correct one, or list both in model.class_names)",
             labels_.at(other).first_place, other, label.first_place, name);
    }
  }

  /// Names the rarest labels, among which a mistyped one stands out.
  void log_labels() const {
    constexpr std::size_t kMostNamed = 8;
    std::multimap<int64_t, std::string> by_count;
    for (const auto& [name, label] : labels_) by_count.emplace(label.texts, name);
    std::vector<std::string> named;
    for (const auto& [texts, name] : by_count) {
      if (named.size() < kMostNamed) named.push_back(fmt::format(R"("{:.30}" {})", name, format_count(texts)));
    }
    log::info("the texts of each label, the rarest first: {}{}", fmt::join(named, ", "),
              named.size() < labels_.size() ? ", ..." : "");
  }

  /// The class of each label, by its appearance. A small whole number is its own class, unless it names one. Where the
  /// data sets the classes, numbers with wide gaps between them, such as 200 and 404, are names.
  std::vector<std::int32_t> number_the_classes() {
    const bool sets_classes = !data_.skips_training && config_.class_names.empty();
    if (sets_classes) refuse_labels_spelled_twice();
    const int64_t most_classes = 2 * std::ssize(labels_) + (sets_classes ? 2 : 1000);
    const auto is_index = [&](const auto& label) {
      const std::optional<int64_t> number = whole_number_in(label.first);
      return number >= 0 && number < most_classes;
    };
    std::vector<std::string>& names = data_.text.class_names = config_.class_names;
    const auto is_name = [&](const auto& label) { return std::ranges::count(names, label.first) > 0; };
    const bool are_indices = std::ranges::all_of(labels_, is_index) && !std::ranges::all_of(labels_, is_name);
    for (const auto& [name, label] : labels_) {
      if (!are_indices && config_.class_names.empty() && label.is_trained_on) names.push_back(name);
    }
    std::map<std::string, int64_t> by_name;
    for (const std::string& name : names) by_name.emplace(name, by_name.size());
    std::vector<std::int32_t> classes(labels_.size());
    data_.classes = 2;
    for (const auto& [name, label] : labels_) {
      if (!are_indices && !by_name.contains(name)) {
        refuse(R"({}: its label "{:.60}" is not among the classes of {}; correct it, or state model.class_names)",
               label.first_place, name, config_.class_names.empty() ? "data.train" : "the model");
      }
      classes[label.appearance] = static_cast<std::int32_t>(are_indices ? *whole_number_in(name) : by_name.at(name));
      data_.classes = std::max<int64_t>(data_.classes, classes[label.appearance] + 1);
    }
    if (labels_.size() < 2 && !data_.skips_training) refuse("data.train has only one label; check data.label");
    if (!data_.skips_training) log_labels();
    return classes;
  }

  const LabeledTextConfig& config_;
  const Tokenizer& tokenizer_;
  Data& data_;
  TokenSpool spool_;
  std::vector<Part> training_;
  std::vector<Part> evaluation_;
  std::map<std::string, Label> labels_;
  int64_t longest_ = 1;
  std::unordered_set<std::size_t> trained_texts_;  // Their hashes.
  int64_t copies_ = 0;
};

class LabeledText final : public DataSource {
 public:
  LabeledText(Keys& keys, const SourceContext& context)
      : config_{SplitFiles(keys, {.what_to_name = "a file of records"}),
                read_eval_fraction(keys, 0.1),
                context.model.as<TextEncoder>()->context,
                context.model.as<TextEncoder>()->class_names,
                read_text_field(keys),
                keys.text(Key("label",
                              "The key or column of the label. For images also a list of columns, [one for each "
                              "class](images.md#several-labels)")
                              .describing_files(),
                          "label")},
        tokenizer_(read_tokenizer(keys, /*bytes_by_default=*/!context.fine_tunes)) {}

  Data load(DataIndex index, const LoadLimits& /*limits*/) const override {
    SplitFiles files = config_.files;
    if (index.skips_training) files.train.clear();
    files = files.with_patterns_expanded();
    const std::shared_ptr<const Tokenizer> tokenizer = Tokenizer::make(index.tokenizer.value_or(TokenizerFiles{}));
    Data data{
        .skips_training = index.skips_training, .text = {.vocabulary = tokenizer->vocabulary()}, .reads_files = true};
    TextCollector collector(config_, *tokenizer, data);
    for (const FileGroup& entry : entries_to_train_on(files)) collector.add_training(entry);
    for (const FileGroup& set : files.eval) collector.add_evaluation(set);
    collector.finish();
    return data;
  }

  const TokenizerChoice* tokenizer() const override { return &tokenizer_; }

 private:
  bool can_evaluate_alone() const override { return !config_.files.eval.empty(); }

  LabeledTextConfig config_;
  TokenizerChoice tokenizer_;
};

SourceType::Match match(const Path& path) {
  const bool has_both = first_record_satisfies(
      path, [](const nlohmann::ordered_json& fields) { return fields.contains("text") && fields.contains("label"); });
  return has_both ? SourceType::Match::kCertain : SourceType::Match::kPossible;
}

}  // namespace

SourceType type() {
  return {.name = "labeled_text",
          .holds = "texts with labels",
          .kinds = {ModelKind::kTextEncoder},
          .read = SourceType::make<LabeledText>,
          .match = match};
}

}  // namespace lockstep::sources::labeled_text
