#include <algorithm>
#include <cmath>
#include <numeric>

#include "lockstep/decode/search.h"

namespace lockstep {
namespace {

struct Beam {
  std::vector<Token> tokens;
  double score = 0;
};

struct Extension {
  double score;
  int64_t beam;
  Token token;

  /// Sorts the best extension first.
  bool operator<(const Extension& other) const {
    return std::tie(other.score, beam, token) < std::tie(score, other.beam, other.token);
  }
};

double log_sum_exp(std::span<const float> logits) {
  const float peak = std::ranges::max(logits);
  double sum = 0;
  for (const float logit : logits) sum += std::exp(logit - peak);
  return peak + std::log(sum);
}

/// The search for one prompt, in the model's sequences from `first` on.
class Beams {
 public:
  Beams(const Prompt& prompt, int64_t first, const StopTokens& stops, const BeamSearch& search)
      : prompt_(prompt), first_(first), stops_(stops), search_(search) {}

  bool is_over() const { return running_.empty(); }
  const std::vector<Token>& best() const { return finished_.front().tokens; }

  /// Takes one step's logits, and sets each beam's parent sequence and newest token.
  void advance(const Continuer& model, std::span<int64_t> parents, std::span<Token> newest) {
    const std::vector<Extension> extensions = best_extensions(model);
    const int64_t length = std::ssize(running_.front().tokens) + 1;
    const double discount = std::pow(static_cast<double>(length), search_.length_penalty);
    std::vector<Beam> next;
    for (int64_t rank = 0; rank < std::ssize(extensions); ++rank) {
      const auto [score, parent, token] = extensions[rank];
      Beam beam{running_[parent].tokens, score};
      beam.tokens.push_back(token);
      if (stops_.contains(token) || length == prompt_.max_new_tokens) {
        if (rank < search_.beams) finished_.push_back({std::move(beam.tokens), score / discount});
      } else if (std::ssize(next) < search_.beams) {
        parents[first_ + next.size()] = first_ + parent;
        newest[first_ + next.size()] = token;
        next.push_back(std::move(beam));
      }
    }
    running_ = std::move(next);
    std::ranges::stable_sort(finished_, std::greater{}, &Beam::score);
    finished_.resize(std::min(std::ssize(finished_), search_.beams));

    const bool full = std::ssize(finished_) == search_.beams;
    if (full && !running_.empty() && running_.front().score / discount <= finished_.back().score) {
      running_.clear();
      std::ranges::fill(newest.subspan(first_, search_.beams), Continuer::kIdle);
    }
  }

 private:
  /// Returns enough of the best extensions to fill all beams even if every beam ends with every stop token.
  std::vector<Extension> best_extensions(const Continuer& model) const {
    std::vector<Extension> best;  // A heap with the worst on top.
    for (int64_t beam = 0; beam < std::ssize(running_); ++beam) {
      const std::span logits = model.logits(first_ + beam);
      const double offset = running_[beam].score - log_sum_exp(logits);
      for (Token token = 0; token < std::ssize(logits); ++token) {
        const Extension extension{logits[token] + offset, beam, token};
        if (std::ssize(best) == std::max<int64_t>(2, 1 + std::ssize(stops_)) * search_.beams) {
          if (!(extension < best.front())) continue;
          std::pop_heap(best.begin(), best.end());
          best.pop_back();
        }
        best.push_back(extension);
        std::push_heap(best.begin(), best.end());
      }
    }
    std::sort_heap(best.begin(), best.end());
    return best;
  }

  const Prompt& prompt_;
  int64_t first_;
  const StopTokens& stops_;
  BeamSearch search_;
  std::vector<Beam> running_{Beam{}};
  std::vector<Beam> finished_;  // The best first.
};

}  // namespace

void search_continuations(Continuer& model, std::span<const Prompt> prompts, const StopTokens& stops,
                          const BeamSearch& search, const EmitTokens& emit) {
  std::vector<Token> newest(model.sequences(), Continuer::kIdle);
  std::vector<Beams> searches;
  for (const Prompt& prompt : prompts) {
    const int64_t first = std::ssize(searches) * search.beams;
    model.begin(first, std::span(prompt.tokens).first(prompt.tokens.size() - 1));
    newest[first] = prompt.tokens.back();
    searches.emplace_back(prompt, first, stops, search);
  }
  std::vector<int64_t> parents(model.sequences());
  while (!std::ranges::all_of(searches, &Beams::is_over)) {
    model.step(newest);
    std::iota(parents.begin(), parents.end(), 0);
    std::ranges::fill(newest, Continuer::kIdle);
    for (int64_t index = 0; index < std::ssize(searches); ++index) {
      if (searches[index].is_over()) continue;
      searches[index].advance(model, parents, newest);
      if (searches[index].is_over()) emit(index, searches[index].best(), /*is_last=*/true);
    }
    model.fork(parents);
  }
}

}  // namespace lockstep
