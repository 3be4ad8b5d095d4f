#include <algorithm>
#include <cmath>

#include "lockstep/decode/search.h"

namespace lockstep {
namespace {

struct Odds {
  double weight;
  Token token;

  /// Sorts the likeliest token first.
  bool operator<(const Odds& other) const {
    return weight != other.weight ? weight > other.weight : token < other.token;
  }
};

double total_of(const std::vector<Odds>& odds) {
  double total = 0;
  for (const Odds& each : odds) total += each.weight;
  return total;
}

void keep_nucleus(std::vector<Odds>& odds, double share) {
  const double total = total_of(odds);
  // Tokens below this weight sum to less than the mass that is cut off, so they can be dropped before sorting.
  const double negligible = (1 - share) * total / static_cast<double>(odds.size() + 1);
  std::erase_if(odds, [&](const Odds& each) { return each.weight < negligible; });
  std::sort(odds.begin(), odds.end());
  std::size_t count = 1;
  for (double kept = odds[0].weight; count < odds.size() && kept < share * total; ++count) kept += odds[count].weight;
  odds.resize(count);
}

}  // namespace

Token sample_token(std::span<const float> logits, const Sampling& sampling, double uniform) {
  const auto likeliest = std::ranges::max_element(logits);
  if (sampling.temperature == 0) return static_cast<Token>(likeliest - logits.begin());

  std::vector<Odds> odds;
  odds.reserve(logits.size());
  for (const float logit : logits) {
    odds.push_back({std::exp((logit - *likeliest) / sampling.temperature), static_cast<Token>(odds.size())});
  }
  if (sampling.top_k > 0 && sampling.top_k < std::ssize(odds)) {
    std::partial_sort(odds.begin(), odds.begin() + sampling.top_k, odds.end());
    odds.resize(sampling.top_k);
  }
  if (sampling.top_p < 1) keep_nucleus(odds, sampling.top_p);

  double left = uniform * total_of(odds);
  for (const Odds& each : odds) {
    if ((left -= each.weight) < 0) return each.token;
  }
  return static_cast<Token>(likeliest - logits.begin());  // Reached only through rounding error.
}

void sample_continuations(Continuer& model, std::span<const Prompt> prompts, const StopTokens& stops,
                          const Sampling& sampling, const EmitTokens& emit) {
  std::vector<Token> newest(model.sequences(), Continuer::kIdle);
  for (int64_t index = 0; index < std::ssize(prompts); ++index) {
    const std::span tokens = prompts[index].tokens;
    model.begin(index, tokens.first(tokens.size() - 1));
    newest[index] = tokens.back();
  }
  for (int64_t length = 1, unfinished = std::ssize(prompts); unfinished > 0; ++length) {
    model.step(newest);
    for (int64_t index = 0; index < std::ssize(prompts); ++index) {
      if (newest[index] == Continuer::kIdle) continue;
      const double uniform = (prompts[index].random.draw(0, length).word[0] + 0.5) * 0x1p-32;
      const Token token = sample_token(model.logits(index), sampling, uniform);
      const bool is_last = stops.contains(token) || length == prompts[index].max_new_tokens;
      emit(index, {&token, 1}, is_last);
      newest[index] = is_last ? Continuer::kIdle : token;
      unfinished -= is_last ? 1 : 0;
    }
  }
}

}  // namespace lockstep
