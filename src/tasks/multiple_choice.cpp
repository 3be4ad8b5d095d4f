#include "tasks/multiple_choice.h"

#include <algorithm>

namespace lockstep {

Record score_questions(const std::vector<ScoredQuestion>& questions, const std::vector<double>& sample_losses) {
  using Choice = ScoredQuestion::Choice;
  const auto sum = [&](const Choice& choice) { return sample_losses[choice.sample]; };
  const auto mean = [&](const Choice& choice) { return sum(choice) / static_cast<double>(choice.tokens); };
  double correct = 0;
  double normalized_correct = 0;
  double loss = 0;
  double tokens = 0;
  for (const auto& [choices, answer] : questions) {
    const Choice* right = &choices[answer];
    correct += &*std::ranges::min_element(choices, {}, sum) == right ? 1 : 0;
    normalized_correct += &*std::ranges::min_element(choices, {}, mean) == right ? 1 : 0;
    loss += sum(*right);
    tokens += static_cast<double>(right->tokens);
  }
  const auto count = static_cast<double>(questions.size());
  return {{"loss", loss / tokens},
          {"accuracy", correct / count},
          {"normalized_accuracy", normalized_correct / count},
          {"samples", std::ssize(questions)}};
}

}  // namespace lockstep
