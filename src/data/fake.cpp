// Made-up samples that a model can learn. Each is a pure function of its split and index.

#include <cstring>

#include "data/sources.h"
#include "lockstep/core/random.h"

namespace lockstep {
namespace {

/// Half of each pixel is its class's pattern, a grid of coloured cells, and half is noise.
class FakeImages final : public Dataset {
 public:
  FakeImages(const FakeImagesConfig& config, int64_t size, std::string_view split)
      : config_(config), size_(size), noise_(random_stream(0, split)), patterns_(random_stream(0, "patterns")) {}

  int64_t size() const override { return size_; }

  std::int32_t label(int64_t index) const override {
    return static_cast<std::int32_t>(noise_.draw(index, 0).word[0] % config_.classes);
  }

  void read(int64_t index, std::span<std::byte> input, std::span<std::int32_t> labels) const override {
    constexpr int64_t kCells = 2;
    labels[0] = label(index);
    for (std::size_t at = 0; at < input.size(); at += sizeof(RandomBits)) {
      const RandomBits bits = noise_.draw(index, 1 + at);
      std::memcpy(&input[at], &bits, std::min(sizeof(bits), input.size() - at));
    }

    const int64_t side = config_.image_size;
    for (int64_t row = 0; row < side; ++row) {
      for (int64_t cell = 0; cell < kCells; ++cell) {
        const RandomBits colour = patterns_.draw(labels[0], row * kCells / side * kCells + cell);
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

  void read(int64_t index, std::span<std::byte> input, std::span<std::int32_t> labels) const override {
    std::int32_t token = skewed(noise_.draw(index, 0).word[0]);
    for (std::size_t place = 0; place < labels.size(); ++place) {
      std::memcpy(&input[place * sizeof(token)], &token, sizeof(token));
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

/// Random tokens, which a model has to give back: once more after a 0 that stands before each copy, which is the
/// Reformer paper's duplication task; or as a translation that has them in reverse. There, 0 ends a sentence.
class FakeCopies final : public Dataset {
 public:
  FakeCopies(const FakeTokensConfig& config, int64_t size, std::string_view split)
      : config_(config), size_(size), noise_(random_stream(0, split)) {}

  int64_t size() const override { return size_; }
  int64_t length(int64_t index) const override { return 1 + noise_.draw(index, 0).word[0] % config_.context; }

  void read(int64_t index, std::span<std::byte> input, std::span<std::int32_t> labels) const override {
    const bool reverses = config_.rule == FakeTokensConfig::Rule::kReverse;
    std::vector<Token> word(reverses ? length(index) - 1 : (config_.context - 1) / 2);
    for (std::size_t at = 0; at < word.size(); ++at) {
      word[at] = static_cast<Token>(1 + noise_.draw(index, 1 + at).word[0] % (config_.vocabulary - 1));
    }
    std::vector<Token> given(reverses ? 0 : 1, 0);
    given.insert(given.end(), word.begin(), word.end());
    given.push_back(0);

    std::ranges::fill(labels, kNoLabel);
    if (reverses) {
      *std::ranges::reverse_copy(word, labels.begin()).out = 0;
    } else {
      std::ranges::copy(word, labels.begin() + std::ssize(word) + 1);
      given.insert(given.end(), word.begin(), word.end() - 1);
    }
    write_padded(given, input);
  }

 private:
  FakeTokensConfig config_;
  int64_t size_;
  RandomStream noise_;
};

}  // namespace

Data load_source(const FakeImagesConfig& config, int64_t /*memory_limit*/) {
  return {.train = std::make_unique<FakeImages>(config, config.samples, "train"),
          .eval = config.eval_samples > 0 ? std::make_unique<FakeImages>(config, config.eval_samples, "eval") : nullptr,
          .layout = {{DType::kU8, {config.image_size, config.image_size, config.channels}}, {}},
          .classes = config.classes,
          .pixel_mean = std::vector(config.channels, 0.5),
          .pixel_deviation = std::vector(config.channels, 0.2)};
}

Data load_source(const FakeTokensConfig& config, int64_t /*memory_limit*/) {
  using enum FakeTokensConfig::Rule;
  const auto split = [&](int64_t size, std::string_view name) -> std::unique_ptr<Dataset> {
    if (size == 0) return nullptr;
    if (config.rule == kSuccessor) return std::make_unique<FakeTokens>(config.vocabulary, size, name);
    return std::make_unique<FakeCopies>(config, size, name);
  };
  const auto context = static_cast<double>(config.context);
  return {.train = split(config.samples, "train"),
          .eval = split(config.eval_samples, "eval"),
          .layout = config.rule == kReverse ? bucketed_layout(config.context)
                                            : SampleLayout{i32({config.context}), {config.context}},
          .classes = config.vocabulary,
          .tokens_per_sample = config.rule == kReverse ? (context + 1) / 2 : context};
}

}  // namespace lockstep
