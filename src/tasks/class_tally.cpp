#include "lockstep/tasks/class_tally.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "lockstep/core/units.h"

namespace lockstep {

std::vector<double> class_probabilities(std::span<const float> logits, bool multi_label) {
  const double peak = std::ranges::max(logits);
  std::vector<double> odds(logits.size());
  std::ranges::transform(logits, odds.begin(), [&](double logit) {
    return multi_label ? 1 / (1 + std::exp(-logit)) : std::exp(logit - peak);
  });
  const double total = multi_label ? 1 : std::accumulate(odds.begin(), odds.end(), 0.0);
  for (double& each : odds) each /= total;
  return odds;
}

std::vector<std::int32_t> likeliest_classes(std::span<const float> logits, int64_t count) {
  std::vector<std::int32_t> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  const auto end = order.begin() + std::min(count, std::ssize(order));
  std::ranges::partial_sort(order, end, {}, [&](std::int32_t label) {
    return std::pair(std::isnan(logits[label]) ? INFINITY : -logits[label], label);
  });
  order.erase(end, order.end());
  return order;
}

ClassTally::ClassTally(const Classifier& model)
    : counts(kTotals + 3 * model.classes.value()), multi_label_(model.multi_label) {}

void ClassTally::add(int64_t sample, std::span<const std::int32_t> labels, std::span<const float> logits) {
  constexpr std::size_t kMostGuesses = 32;  // An untrained model predicts half of all classes.
  const auto is_label = [&](std::int32_t label) { return std::ranges::count(labels, label) > 0; };
  const int64_t count = multi_label_ ? std::ranges::count_if(logits, [](float logit) { return logit > 0; }) : 1;
  const std::vector<std::int32_t> chosen = likeliest_classes(logits, count);
  const bool is_right = chosen.size() == labels.size() && std::ranges::all_of(chosen, is_label);
  counts[kSamples] += 1;
  counts[kAllRight] += is_right ? 1 : 0;
  counts[kInTopFive] += std::ranges::any_of(likeliest_classes(logits, 5), is_label) ? 1 : 0;
  for (const int64_t label : labels) counts[kTotals + 3 * label] += 1;
  for (const std::int32_t label : chosen) {
    counts[kTotals + 3 * int64_t{label} + 1] += 1;
    counts[kTotals + 3 * int64_t{label} + 2] += is_label(label) ? 1 : 0;
  }

  const std::vector<double> probabilities = class_probabilities(logits, multi_label_);
  double loss = 0;
  for (std::int32_t label = 0; label < std::ssize(logits); ++label) {
    if (multi_label_ || is_label(label))
      loss -= std::log(is_label(label) ? probabilities[label] : 1 - probabilities[label]);
  }
  const Guess none{.sample = sample,
                   .label = -1,
                   .loss = std::isnan(loss) ? INFINITY : static_cast<float>(loss),
                   .is_right = is_right ? 1 : 0};
  if (chosen.empty()) guesses.push_back(none);
  for (const std::int32_t label : std::span(chosen).first(std::min(kMostGuesses, chosen.size()))) {
    Guess& guess = guesses.emplace_back(none);
    guess.label = label;
    guess.probability = static_cast<float>(probabilities[label]);
  }
}

Record ClassTally::record() const {
  const double samples = counts[kSamples];
  double present = 0;
  double balanced = 0;
  double f1 = 0;
  for (int64_t label = 0; label < classes(); ++label) {
    if (actual(label) == 0) continue;
    const double recall = hits(label) / actual(label);
    const double others = samples - actual(label);
    // With several labels each class is a question of its own, with two answers to balance.
    balanced += multi_label_ && others > 0 ? (recall + 1 - (predicted(label) - hits(label)) / others) / 2 : recall;
    f1 += 2 * hits(label) / (actual(label) + predicted(label));
    present += 1;
  }
  if (multi_label_)
    return {{"accuracy", counts[kAllRight] / samples}, {"balanced_accuracy", balanced / present}, {"f1", f1 / present}};
  return {{"top5_accuracy", counts[kInTopFive] / samples}, {"balanced_accuracy", balanced / present}};
}

std::string ClassTally::describe_unpredicted(const Classifier& model) const {
  constexpr std::size_t kMostNamed = 8;
  std::vector<std::string> named;
  int64_t count = 0;
  for (int64_t label = 0; label < classes(); ++label) {
    if (actual(label) == 0 || predicted(label) > 0) continue;
    ++count;
    if (named.size() < kMostNamed)
      named.push_back(
          fmt::format(R"("{:.60}" ({}))", model.name_of(label), count_of(std::llround(actual(label)), "sample")));
  }
  if (count == 0) return "";
  return fmt::format(
      "the evaluation has {} never predicted: {}{}; go by balanced_accuracy, and train for longer or on more of {}",
      count == 1 ? "a class that is" : format_count(count) + " classes that are", fmt::join(named, ", "),
      count > std::ssize(named) ? ", ..." : "", count == 1 ? "it" : "them");
}

}  // namespace lockstep
