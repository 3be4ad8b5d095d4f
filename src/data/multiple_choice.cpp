#include "data/multiple_choice.h"

#include <algorithm>
#include <utility>

#include "lockstep/core/activity.h"
#include "lockstep/core/log.h"
#include "lockstep/core/units.h"
#include "lockstep/text/questions.h"

namespace lockstep {
namespace {

struct Continuation {
  std::vector<Token> tokens;  // The question's, and then the choice's.
  int64_t choice_tokens = 0;
};

class Continuations final : public Dataset {
 public:
  explicit Continuations(std::vector<Continuation> samples) : samples_(std::move(samples)) {}

  int64_t size() const override { return std::ssize(samples_); }
  int64_t length(int64_t index) const override { return std::ssize(samples_[index].tokens) - 1; }

  void read(int64_t index, const Sample& sample) const override {
    const std::span<const Token> tokens = samples_[index].tokens;
    sample.put_tokens(field::kTokens, tokens.first(tokens.size() - 1));
    sample.put_tokens(field::kLabels, tokens.subspan(1));
    std::fill_n(sample.get<Token>(field::kLabels).begin(), length(index) - samples_[index].choice_tokens, kNoLabel);
  }

 private:
  std::vector<Continuation> samples_;
};

/// The question as transformers would give it to the model.
std::vector<Token> encode_question(const std::string& text, const Tokenizer& tokenizer) {
  std::vector<Token> tokens;
  if (const auto start = tokenizer.start_of_text()) tokens.push_back(*start);
  tokenizer.encode(text, /*continues=*/false, tokens);
  if (tokens.empty() && !tokenizer.end_of_text()) refuse("it is empty, and the tokenizer has no token to start from");
  if (tokens.empty()) tokens.push_back(*tokenizer.end_of_text());
  return tokens;
}

/// As in llm.c, a choice is tokenized apart from its question, with a space in front.
Continuation continue_with(std::vector<Token> tokens, const std::string& choice, const Tokenizer& tokenizer,
                           int64_t context) {
  const int64_t question_tokens = std::ssize(tokens);
  tokenizer.encode(" " + choice, /*continues=*/true, tokens);
  const int64_t choice_tokens = std::ssize(tokens) - question_tokens;
  if (choice_tokens == 0) refuse("one of its choices is empty");
  if (choice_tokens > context)
    refuse("one of its choices has {} tokens, and model.context is {}; raise that", choice_tokens, context);
  tokens.erase(tokens.begin(), tokens.end() - std::min(context + 1, std::ssize(tokens)));
  return {std::move(tokens), choice_tokens};
}

/// Sorts the samples by length, so that a micro-batch has little padding, and renumbers them in the questions.
std::vector<Continuation> sort_by_length(std::vector<Continuation> samples, std::vector<ScoredQuestion>& questions) {
  std::vector<ScoredQuestion::Choice*> choices;
  for (ScoredQuestion& question : questions) {
    for (ScoredQuestion::Choice& choice : question.choices) choices.push_back(&choice);
  }
  std::ranges::stable_sort(choices, {},
                           [&](const ScoredQuestion::Choice* choice) { return samples[choice->sample].tokens.size(); });
  std::vector<Continuation> sorted;
  sorted.reserve(samples.size());
  for (ScoredQuestion::Choice* choice : choices)
    sorted.push_back(std::move(samples[std::exchange(choice->sample, std::ssize(sorted))]));
  return sorted;
}

}  // namespace

EvaluationSet load_questions(const std::vector<Path>& files, const Tokenizer& tokenizer, int64_t context, Data& data) {
  EvaluationSet set;
  std::vector<Continuation> samples;
  int64_t shortened = 0;
  for (const Path& file : files) {
    int64_t number = 0;
    for (const Question& question : read_questions(file)) {
      activity::pulse();
      at_place(fmt::format("question {} of {}", ++number, file.string()), [&] {
        const std::vector<Token> start = encode_question(question.text, tokenizer);
        ScoredQuestion& scored = set.questions.emplace_back(ScoredQuestion{.answer = question.answer});
        bool is_shortened = false;
        for (const std::string& choice : question.choices) {
          const auto& [tokens, choice_tokens] = samples.emplace_back(continue_with(start, choice, tokenizer, context));
          scored.choices.push_back({std::ssize(samples) - 1, choice_tokens});
          is_shortened |= std::ssize(tokens) < std::ssize(start) + choice_tokens;
          data.digest.add(std::as_bytes(std::span(tokens)));
          data.memory_bytes += std::ssize(std::as_bytes(std::span(tokens)));
          data.text.highest_token = std::max<int64_t>(data.text.highest_token, std::ranges::max(tokens));
        }
        data.digest.add(std::as_bytes(std::span(&question.answer, 1)));
        shortened += is_shortened ? 1 : 0;
      });
    }
  }
  if (shortened > 0) {
    log::warn("{} of {} lose their start, as they are longer than model.context ({})", format_count(shortened),
              count_of(std::ssize(set.questions), "question"), context);
  }
  set.samples = std::make_shared<Continuations>(sort_by_length(std::move(samples), set.questions));
  return set;
}

}  // namespace lockstep
