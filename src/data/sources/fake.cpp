// Synthetic samples that a model can learn. Each is a pure function of its split and index.

#include <cstring>

#include "data/image_keys.h"
#include "data/source_keys.h"
#include "lockstep/core/random.h"

namespace lockstep::sources::fake {
namespace {

struct FakeImagesConfig {
  int64_t image_size = 0;
  int64_t channels = 0;
  int64_t classes = 0;
};

struct FakeTokensConfig {
  enum class Rule : std::uint8_t { kSuccessor, kRepeat, kReverse };

  int64_t context = 0;
  int64_t vocabulary = 0;
  Rule rule = Rule::kSuccessor;
};

/// Half of each pixel is its class's pattern, a grid of coloured cells, and half is noise.
class FakeImages final : public Dataset {
 public:
  FakeImages(const FakeImagesConfig& config, int64_t size, std::string_view split)
      : config_(config), size_(size), noise_(random_stream(0, split)), patterns_(random_stream(0, "patterns")) {}

  int64_t size() const override { return size_; }

  std::int32_t label(int64_t index) const override {
    return static_cast<std::int32_t>(noise_.draw(index, 0).word[0] % config_.classes);
  }

  void read(int64_t index, const Sample& sample) const override {
    constexpr int64_t kCells = 2;
    const std::span<std::byte> input = sample.bytes(field::kImage);
    const std::int32_t own_label = label(index);
    sample.get<std::int32_t>(field::kLabels)[0] = own_label;
    for (std::size_t at = 0; at < input.size(); at += sizeof(RandomBits)) {
      const RandomBits bits = noise_.draw(index, 1 + at);
      std::memcpy(&input[at], &bits, std::min(sizeof(bits), input.size() - at));
    }

    const Shape& shape = sample.layout().type_of(field::kImage).shape;
    const int64_t side = shape[1];
    for (int64_t row = 0; row < shape[0]; ++row) {
      for (int64_t cell = 0; cell < kCells; ++cell) {
        const RandomBits colour = patterns_.draw(own_label, row * kCells / shape[0] * kCells + cell);
        for (int64_t column = cell * side / kCells; column < (cell + 1) * side / kCells; ++column) {
          for (int64_t channel = 0; channel < config_.channels; ++channel) {
            std::byte& pixel = input[(row * side + column) * config_.channels + channel];
            pixel = static_cast<std::byte>(std::to_integer<unsigned>(pixel) / 2 + colour.word[channel] % 128);
          }
        }
      }
    }
  }

 private:
  FakeImagesConfig config_;
  int64_t size_;
  RandomStream noise_;
  RandomStream patterns_;
};

/// Four tokens in five are a fixed function of the one before. As in real text, a few ids are far commoner than the
/// rest.
class FakeTokens final : public Dataset {
 public:
  FakeTokens(int64_t vocabulary, int64_t size, std::string_view split)
      : vocabulary_(vocabulary), size_(size), noise_(random_stream(0, split)), rule_(random_stream(0, "successors")) {}

  int64_t size() const override { return size_; }

  void read(int64_t index, const Sample& sample) const override {
    const std::span<Token> tokens = sample.get<Token>(field::kTokens);
    const std::span<Token> labels = sample.get<Token>(field::kLabels);
    std::int32_t token = skewed(noise_.draw(index, 0).word[0]);
    for (std::size_t place = 0; place < labels.size(); ++place) {
      tokens[place] = token;
      const RandomBits bits = noise_.draw(index, 1 + place);
      token = skewed(bits.word[0] % 5 == 0 ? bits.word[1] : rule_.draw(token, 0).word[0]);
      labels[place] = token;
    }
  }

 private:
  std::int32_t skewed(std::uint32_t word) const {
    const double uniform = unit_interval(word);
    return static_cast<std::int32_t>(uniform * uniform * static_cast<double>(vocabulary_));
  }

  int64_t vocabulary_;
  int64_t size_;
  RandomStream noise_;
  RandomStream rule_;
};

/// Random tokens that a model must reproduce. For a decoder this is the Reformer paper's duplication task: two copies,
/// each preceded by a 0. For a translator the target is the source reversed, and 0 ends a sentence.
class FakeCopies final : public Dataset {
 public:
  FakeCopies(const FakeTokensConfig& config, int64_t size, std::string_view split)
      : config_(config), size_(size), noise_(random_stream(0, split)) {}

  int64_t size() const override { return size_; }
  int64_t length(int64_t index) const override { return 1 + noise_.draw(index, 0).word[0] % config_.context; }

  void read(int64_t index, const Sample& sample) const override {
    const bool reverses = config_.rule == FakeTokensConfig::Rule::kReverse;
    std::vector<Token> word(reverses ? length(index) - 1 : (config_.context - 1) / 2);
    for (std::size_t at = 0; at < word.size(); ++at) {
      word[at] = static_cast<Token>(1 + noise_.draw(index, 1 + at).word[0] % (config_.vocabulary - 1));
    }
    std::vector<Token> given(reverses ? 0 : 1, 0);
    given.insert(given.end(), word.begin(), word.end());
    given.push_back(0);

    const std::span<Token> labels = sample.get<Token>(field::kLabels);
    std::ranges::fill(labels, kNoLabel);
    if (reverses) {
      *std::ranges::reverse_copy(word, labels.begin()).out = 0;
    } else {
      std::ranges::copy(word, labels.begin() + std::ssize(word) + 1);
      given.insert(given.end(), word.begin(), word.end() - 1);
    }
    sample.put_tokens(field::kTokens, given);
  }

 private:
  FakeTokensConfig config_;
  int64_t size_;
  RandomStream noise_;
};

class FakeImageSource final : public DataSource {
 public:
  FakeImageSource(Keys& keys, const ImageClassifier& model) : counts_(read_sample_counts(keys, 4096)) {
    const Preprocessing& images = model.preprocessing;
    config_ = {
        .image_size = keys.integer(image_size_key(), images.size.empty() ? 32 : images.size.front(), {.max = 16384}),
        .channels = images.channels.value_or(3),
        .classes = keys.integer(classes_key(), model.classes.value_or(10), {.min = 2})};
    eval_size_ = read_eval_image_size(keys, model);
    mixing_ = read_mixing(keys);
  }

  Data load(DataIndex /*index*/, const LoadLimits& /*limits*/) const override {
    Data data{
        .train = std::make_unique<FakeImages>(config_, counts_.train, "train"),
        .eval_sets = only_set(counts_.eval > 0 ? std::make_unique<FakeImages>(config_, counts_.eval, "eval") : nullptr),
        .layout = SampleLayout::of_image({config_.image_size, config_.image_size, config_.channels}),
        .classes = config_.classes,
        .images = {.pixel_mean = std::vector(config_.channels, 0.5),
                   .pixel_deviation = std::vector(config_.channels, 0.2)}};
    data.layout.mixing = mixing_;
    if (!eval_size_.empty())
      data.other_eval_layout = SampleLayout::of_image({eval_size_[0], eval_size_[1], config_.channels});
    return data;
  }

 private:
  SampleCounts counts_;
  FakeImagesConfig config_;
  std::vector<int64_t> eval_size_;
  Mixing mixing_;
};

class FakeTokenSource final : public DataSource {
 public:
  FakeTokenSource(Keys& keys, const TextModel& model)
      : counts_(read_sample_counts(keys, 4096)),
        config_{model.context, keys.integer(vocabulary_key(), model.vocabulary.value_or(256), {.min = 2}),
                Rule::kReverse} {
    if (model.translates()) return;
    config_.rule = keys.choice_of({"rule",
                                   "The pattern of made-up tokens: each follows from the one before, or random ones "
                                   "come twice. A translator learns to reverse its source"},
                                  {{"successor", Rule::kSuccessor}, {"repeat", Rule::kRepeat}}, Rule::kSuccessor);
    if (config_.rule == Rule::kRepeat && model.context < 3)
      refuse("{} needs a model.context of at least 3", keys.name("rule"));
  }

  Data load(DataIndex /*index*/, const LoadLimits& /*limits*/) const override {
    const bool reverses = config_.rule == Rule::kReverse;
    const auto context = static_cast<double>(config_.context);
    return {.train = make_split(counts_.train, "train"),
            .eval_sets = only_set(make_split(counts_.eval, "eval")),
            .layout = reverses ? layout_with_length_buckets(config_.context) : SampleLayout::of_tokens(config_.context),
            .classes = config_.vocabulary,
            .text = {.tokens_per_sample = reverses ? (context + 1) / 2 : context}};
  }

  bool has_byte_ids() const override { return config_.vocabulary == Tokenizer::make({})->vocabulary(); }

 private:
  using Rule = FakeTokensConfig::Rule;

  std::unique_ptr<Dataset> make_split(int64_t size, std::string_view name) const {
    if (size == 0) return nullptr;
    if (config_.rule == Rule::kSuccessor) return std::make_unique<FakeTokens>(config_.vocabulary, size, name);
    return std::make_unique<FakeCopies>(config_, size, name);
  }

  SampleCounts counts_;
  FakeTokensConfig config_;
};

/// Random tokens of a random length. Every other token is the label's number, within the vocabulary.
class FakeLabeledTexts final : public Dataset {
 public:
  FakeLabeledTexts(const FakeTokensConfig& config, int64_t classes, int64_t size, std::string_view split)
      : config_(config), classes_(classes), size_(size), noise_(random_stream(0, split)) {}

  int64_t size() const override { return size_; }
  int64_t length(int64_t index) const override { return 1 + noise_.draw(index, 0).word[0] % config_.context; }
  std::int32_t label(int64_t index) const override {
    return static_cast<std::int32_t>(noise_.draw(index, 0).word[1] % classes_);
  }

  void read(int64_t index, const Sample& sample) const override {
    std::vector<Token> tokens(length(index));
    for (std::size_t at = 0; at < tokens.size(); ++at)
      tokens[at] =
          static_cast<Token>((at % 2 == 0 ? label(index) : noise_.draw(index, at).word[0]) % config_.vocabulary);
    sample.put_tokens(field::kTokens, tokens);
    sample.get<std::int32_t>(field::kLabels).front() = label(index);
  }

 private:
  FakeTokensConfig config_;
  int64_t classes_;
  int64_t size_;
  RandomStream noise_;
};

class FakeLabeledSource final : public DataSource {
 public:
  FakeLabeledSource(Keys& keys, const TextEncoder& model)
      : counts_(read_sample_counts(keys, 4096)),
        config_{model.context, keys.integer(vocabulary_key(), model.vocabulary.value_or(256), {.min = 2})},
        classes_(keys.integer(classes_key(), model.classes.value_or(10), {.min = 2})) {}

  Data load(DataIndex /*index*/, const LoadLimits& /*limits*/) const override {
    const auto make_split = [&](int64_t size, std::string_view name) {
      return size > 0 ? std::make_shared<FakeLabeledTexts>(config_, classes_, size, name) : nullptr;
    };
    return {.train = make_split(counts_.train, "train"),
            .eval_sets = only_set(make_split(counts_.eval, "eval")),
            .layout = layout_of_labeled_texts(config_.context),
            .classes = classes_,
            .text = {.vocabulary = config_.vocabulary}};
  }

 private:
  SampleCounts counts_;
  FakeTokensConfig config_;
  int64_t classes_;
};

std::shared_ptr<const DataSource> read_fake(Keys& keys, const SourceContext& context) {
  if (const auto* encoder = context.model.as<TextEncoder>()) return std::make_shared<FakeLabeledSource>(keys, *encoder);
  if (const auto* text = context.model.as<TextModel>()) return std::make_shared<FakeTokenSource>(keys, *text);
  return std::make_shared<FakeImageSource>(keys, *context.model.as<ImageClassifier>());
}

}  // namespace

SourceType type() {
  using enum ModelKind;
  return {.name = "fake",
          .holds = "images or tokens",
          .kinds = {kImageClassifier, kTextDecoder, kTextEncoder, kTranslator},
          .read = read_fake};
}

}  // namespace lockstep::sources::fake
