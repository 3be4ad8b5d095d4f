#include "backend/cuda/module/tuner.h"

#include <limits>

#include "lockstep/core/error.h"

namespace lockstep::cuda {
namespace {

constexpr int kTriesOfALibrary = 8;
constexpr int kTimedRuns = 3;

Engine build_at(const std::vector<Candidates>& libraries, int64_t place) {
  for (const Candidates& candidates : libraries) {
    if (place < std::ssize(candidates)) return candidates[place]();
    place -= std::ssize(candidates);
  }
  return {};
}

}  // namespace

const Engine& Tuner::choose(const std::string& problem, const std::function<std::vector<Candidates>()>& suggest,
                            const Operands& trial) {
  Engine& engine = engines_[problem];
  if (engine) return engine;

  const std::vector<Candidates> libraries = suggest();
  const std::string key = platform_ + ": " + problem;
  if (choices_.contains(key)) engine = build_at(libraries, choices_[key]);
  if (engine) {
    engine(trial);
  } else {
    engine = search(key, libraries, trial);
  }
  return engine;
}

Engine Tuner::search(const std::string& key, const std::vector<Candidates>& libraries, const Operands& trial) {
  // A library may build an engine, and only find that it cannot take the operands when it is asked to run it.
  std::string complaint = "none fits the planned workspace";
  const auto runs = [&](const Engine& engine) {
    try {
      engine(trial);
      return true;
    } catch (const Error& error) {
      complaint = error.what();
      return false;
    }
  };

  Engine best;
  double best_seconds = std::numeric_limits<double>::infinity();
  int64_t first_place = 0;
  for (const Candidates& candidates : libraries) {
    for (int index = 0, tries = 0; index < std::ssize(candidates) && tries < kTriesOfALibrary; ++index) {
      const Engine engine = candidates[index]();
      if (!engine || !runs(engine)) continue;
      ++tries;
      const double seconds = autotune_ ? time(engine, trial) : 0;
      if (seconds >= best_seconds) continue;
      best = engine;
      best_seconds = seconds;
      choices_[key] = first_place + index;
      if (!autotune_) return best;
    }
    first_place += std::ssize(candidates);
  }
  if (best) return best;
  refuse("there is no engine for {} ({}); try a lower train.micro_batch_size, or another --precision", key, complaint);
}

double Tuner::time(const Engine& engine, const Operands& trial) {
  const Event start = mark(queue_.stream(), /*timed=*/true);
  for (int run = 0; run < kTimedRuns; ++run) engine(trial);
  const Event end = mark(queue_.stream(), /*timed=*/true);
  queue_.wait(end);
  return seconds_between(start, end);
}

}  // namespace lockstep::cuda
