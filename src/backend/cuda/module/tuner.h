#pragma once

#include <map>
#include <set>
#include <string>

#include "backend/cuda/module/trial.h"
#include "lockstep/backend/cuda/card_notes.h"

namespace lockstep::cuda {

/// An op at particular shapes, as a library sees it.
struct Problem {
  std::string op;
  std::string name;
  /// One function for each library that may be able to compute the problem.
  std::vector<std::function<Candidates()>> suggesters;
  std::function<void(Trial&)> set_up;
};

struct Choice {
  Engine engine;
  std::string wrong_note;  ///< The card's note that would say that this engine has failed the self-test.
  std::string complaint;   ///< If `engine` is empty, the reason.
};

/// Chooses an engine for each problem, once: the recorded one, or else the fastest. Either must first give the right
/// results in a trial, which also loads its code before any capture. A choice is recorded as an index into the list of
/// suggestions, which is the same wherever the card and the libraries are the same.
class Tuner {
 public:
  /// `platform` names the card, the libraries' versions and the options that bear on their suggestions.
  Tuner(const Queue& queue, const Ranks& ranks, CardNotes& notes, std::string platform, const Options& options);

  EngineChoices& choices() { return choices_; }

  /// Fails if an engine faults the device, and leaves a note by which later jobs pass it over.
  const Choice& choose(const Problem& problem);

  /// See CardNotes::uses().
  void note_use(const Choice& choice) { notes_.uses(choice.wrong_note); }

  /// True the first time for each topic. A fault of a library shows in every layer, and the log tells it once.
  bool is_news(const std::string& topic) { return told_.insert(topic).second; }

 private:
  class Search;

  const Queue& queue_;
  const Ranks& ranks_;
  CardNotes& notes_;
  std::string platform_;
  Options options_;
  EngineChoices choices_;
  std::map<std::string, Choice> chosen_;
  std::set<std::string> told_;
};

}  // namespace lockstep::cuda
