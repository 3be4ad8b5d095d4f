#pragma once

#include <map>
#include <string>

#include "backend/cuda/module/engine.h"
#include "backend/cuda/module/queue.h"
#include "lockstep/device/backend.h"

namespace lockstep::cuda {

/// Chooses an engine for each problem, once: the one on record, or else the fastest. A choice is a place in the list of
/// suggestions, which is the same wherever the card and the libraries are.
class Tuner {
 public:
  /// `platform` names the card, the libraries' versions and the options that bear on their suggestions.
  Tuner(Queue& queue, std::string platform, bool autotune)
      : queue_(queue), platform_(std::move(platform)), autotune_(autotune) {}

  EngineChoices& choices() { return choices_; }

  /// `suggest` gives a list for each library that can compute the problem. Engines run on `trial`, whose inputs may
  /// hold anything and whose results are lost. The chosen one runs at least once, so its code is loaded before a
  /// capture.
  const Engine& choose(const std::string& problem, const std::function<std::vector<Candidates>()>& suggest,
                       const Operands& trial);

 private:
  Engine search(const std::string& key, const std::vector<Candidates>& libraries, const Operands& trial);
  double time(const Engine& engine, const Operands& trial);

  Queue& queue_;
  std::string platform_;
  bool autotune_;
  EngineChoices choices_;
  std::map<std::string, Engine> engines_;
};

}  // namespace lockstep::cuda
