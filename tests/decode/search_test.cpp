#include "lockstep/decode/search.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "support/files.h"

namespace lockstep::test {
namespace {

using Tokens = std::vector<Token>;

constexpr Token kVocabulary = 4;
constexpr Token kEnd = 0;

/// Arbitrary, and different after every sequence.
std::vector<float> logits_after(const Tokens& tokens) {
  std::seed_seq seed(tokens.begin(), tokens.end());
  std::mt19937 random(seed);
  std::vector<float> logits(kVocabulary);
  for (float& logit : logits) logit = static_cast<float>(random() % 3000) / 1000;
  return logits;
}

class Oracle final : public Continuer {
 public:
  explicit Oracle(int64_t sequences) : tokens_(sequences), logits_(sequences) {}

  int64_t sequences() const override { return std::ssize(tokens_); }
  void begin(int64_t sequence, std::span<const Token> tokens) override {
    tokens_[sequence].assign(tokens.begin(), tokens.end());
  }
  void fork(std::span<const int64_t> parents) override {
    const std::vector<Tokens> before = tokens_;
    for (int64_t sequence = 0; sequence < sequences(); ++sequence) tokens_[sequence] = before[parents[sequence]];
  }
  void step(std::span<const Token> tokens) override {
    for (int64_t sequence = 0; sequence < sequences(); ++sequence) {
      if (tokens[sequence] == kIdle) continue;
      tokens_[sequence].push_back(tokens[sequence]);
      logits_[sequence] = logits_after(tokens_[sequence]);
    }
  }
  std::span<const float> logits(int64_t sequence) const override { return logits_[sequence]; }

 private:
  std::vector<Tokens> tokens_;
  std::vector<std::vector<float>> logits_;
};

/// The best score and text of all that extend `tokens`, of which `length` are new.
std::pair<double, Tokens> best_of_all(const Tokens& tokens, int64_t length, double score, int64_t most,
                                      double penalty) {
  if (length == most || (length > 0 && tokens.back() == kEnd)) {
    return {score / std::pow(length, penalty), {tokens.end() - length, tokens.end()}};
  }
  const std::vector<float> logits = logits_after(tokens);
  double total = 0;
  for (const double logit : logits) total += std::exp(logit);
  std::pair<double, Tokens> best{-INFINITY, {}};
  for (Token token = 0; token < kVocabulary; ++token) {
    Tokens longer = tokens;
    longer.push_back(token);
    best = std::max(best, best_of_all(longer, length + 1, score + logits[token] - std::log(total), most, penalty));
  }
  return best;
}

EmitTokens collect_into(std::vector<Tokens>& texts) {
  return [&texts](int64_t prompt, std::span<const Token> tokens, bool /*is_last*/) {
    texts[prompt].insert(texts[prompt].end(), tokens.begin(), tokens.end());
  };
}

TEST(Search, WithABeamForEveryTextFindsTheBest) {
  constexpr int64_t kBeams = 256;
  const std::vector<Prompt> prompts{{{1}, 4}, {{2, 3, 1}, 3}, {{3}, 1}, {{2}, 4}, {{1, 1}, 4}};
  for (const double penalty : {0.0, 1.0, 2.0}) {
    Oracle model(kBeams * std::ssize(prompts));
    std::vector<Tokens> texts(prompts.size());
    search_continuations(model, prompts, {kEnd}, {kBeams, penalty}, collect_into(texts));
    for (std::size_t index = 0; index < prompts.size(); ++index) {
      EXPECT_EQ(texts[index], best_of_all(prompts[index].tokens, 0, 0, prompts[index].max_new_tokens, penalty).second);
    }
  }
}

TEST(Search, GreedyTakesTheLikeliestTokenUntilTheEndOrTheLimit) {
  const std::vector<Prompt> prompts{{{1}, 50}, {{2, 3, 1}, 1}, {{3, 3}, 50}};
  Oracle model(4);
  std::vector<Tokens> texts(prompts.size());
  sample_continuations(model, prompts, {kEnd}, {}, collect_into(texts));
  for (std::size_t index = 0; index < prompts.size(); ++index) {
    Tokens all = prompts[index].tokens;
    Tokens expected;
    while (std::ssize(expected) < prompts[index].max_new_tokens && all.back() != kEnd) {
      const std::vector<float> logits = logits_after(all);
      all.push_back(expected.emplace_back(std::ranges::max_element(logits) - logits.begin()));
    }
    EXPECT_EQ(texts[index], expected);
  }
}

TEST(Search, SamplesInProportionAmongTheTokensThatAreKept) {
  const auto expect_shares = [](const Sampling& sampling, const std::vector<double>& expected) {
    constexpr int kDraws = 1000;
    const std::vector logits{std::log(0.1F), std::log(0.4F), std::log(0.2F), std::log(0.3F)};
    std::vector<double> shares(logits.size());
    for (int draw = 0; draw < kDraws; ++draw)
      shares[sample_token(logits, sampling, (draw + 0.5) / kDraws)] += 1. / kDraws;
    EXPECT_THAT(shares, testing::Pointwise(testing::DoubleNear(1. / kDraws), expected));
  };
  expect_shares({1}, {0.1, 0.4, 0.2, 0.3});
  expect_shares({0.5}, {1. / 30, 16. / 30, 4. / 30, 9. / 30});
  expect_shares({1e-30}, {0, 1, 0, 0});
  expect_shares({.temperature = 1, .top_k = 2}, {0, 4. / 7, 0, 3. / 7});
  expect_shares({.temperature = 1, .top_p = 0.75}, {0, 4. / 9, 2. / 9, 3. / 9});
  expect_shares({.temperature = 1, .top_p = 0}, {0, 1, 0, 0});
  expect_shares({1, 3, 0.75}, {0, 4. / 7, 0, 3. / 7});  // The two hold 7/9 of the three.
}

}  // namespace
}  // namespace lockstep::test
