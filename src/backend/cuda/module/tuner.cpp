#include "backend/cuda/module/tuner.h"

#include <limits>
#include <optional>

#include "lockstep/core/error.h"

namespace lockstep::cuda {
namespace {

constexpr int kTriesOfALibrary = 8;

/// The choice that is recorded for a problem that no library could compute. It lies past the end of any list.
constexpr int64_t kNoEngine = 1'000'000;

}  // namespace

/// The search for one problem's engine.
class Tuner::Search {
 public:
  struct Found {
    Engine engine;
    std::string wrong_note;
    int64_t place = kNoEngine;
    double seconds = std::numeric_limits<double>::infinity();
  };

  // The trial gives up on a device that hangs before the watchdog does, so that there is time to leave the note.
  Search(Tuner& tuner, const Problem& problem)
      : tuner_(tuner),
        problem_(problem),
        notes_(tuner.notes_.read()),
        trial_(tuner.queue_, tuner.options_.timeout_seconds / 2) {
    problem.set_up(trial_);
    trial_.finish();  // From here on, a fault is a library's.
    for (const auto& suggest : problem.suggesters) {
      Candidates& candidates = libraries_.emplace_back();
      try {
        candidates = suggest();
      } catch (const std::exception& refusal) {
        trial_.finish();
        complaint_ = refusal.what();
      }
    }
  }

  const std::string& complaint() const { return complaint_; }

  Found at(int64_t place) {
    int64_t index = place;
    for (const Candidates& candidates : libraries_) {
      if (index < std::ssize(candidates)) {
        Found found = try_out(candidates[index], /*timed=*/false);
        found.place = place;
        return found;
      }
      index -= std::ssize(candidates);
    }
    return {};
  }

  /// Chooses the fastest engine that works, or without autotuning the first.
  Found best() {
    const bool autotune = tuner_.options_.autotune;
    Found best;
    int64_t first_place = 0;
    for (const Candidates& candidates : libraries_) {
      for (int index = 0, tries = 0; index < std::ssize(candidates) && tries < kTriesOfALibrary; ++index) {
        Found found = try_out(candidates[index], /*timed=*/autotune);
        if (!found.engine) continue;
        ++tries;
        found.place = first_place + index;
        if (!autotune) return found;
        if (found.seconds < best.seconds) best = found;
      }
      first_place += std::ssize(candidates);
    }
    return best;
  }

 private:
  /// Tries one candidate. The result has an engine only if the candidate builds, runs and is right.
  Found try_out(const Candidate& candidate, bool timed) {
    // An engine that faults at one shape is likely to at others, and each fault costs a start.
    const std::string fault_note = fmt::format("faults: {} in {}", candidate.name, problem_.op);
    if (notes_.contains(fault_note)) {
      pass_over(candidate, fmt::format("has faulted this kind of card before (noted in {})", notes_file()));
      return {};
    }
    const std::string wrong_note = fmt::format("wrong: {} in {}", candidate.name, problem_.op);
    if (notes_.contains(wrong_note)) {
      pass_over(candidate, fmt::format("has failed the self-test on this kind of card (noted in {})", notes_file()));
      return {};
    }
    try {
      const Engine engine = candidate.build();
      if (!engine) return {};
      if (const std::string error = trial_.check(engine); !error.empty()) {
        pass_over(candidate, fmt::format("gives wrong results for {} ({})", problem_.name, error));
        return {};
      }
      return {.engine = engine, .wrong_note = wrong_note, .seconds = timed ? trial_.time(engine) : 0};
    } catch (const std::exception& error) {
      // A library may build an engine, and only find that it cannot take the operands when it is asked to run it.
      complaint_ = error.what();
    }
    if (!has_lost_the_device()) return {};
    const bool noted = tuner_.notes_.add(fault_note);
    fail("{} has faulted the device in {}: {}. {}", candidate.name, problem_.name, complaint_,
         noted ? "Start the job again, and that engine will be passed over"
               : fmt::format("{} cannot be written, so set XDG_CACHE_HOME to a folder that can", notes_file()));
  }

  /// Checks the device after a library's error. If CUDA has an error of its own, that is the better explanation.
  bool has_lost_the_device() {
    try {
      if (!device_abandoned) trial_.finish();
    } catch (const Error& fault) {
      device_abandoned = true;
      complaint_ = fault.what();
    }
    return device_abandoned;
  }

  void pass_over(const Candidate& candidate, const std::string& reason) {
    complaint_ = candidate.name + " " + reason;
    if (tuner_.is_news(candidate.name + problem_.op)) {
      tuner_.ranks_.warn(fmt::format("{}: {}, so it is passed over", problem_.op, complaint_));
    }
  }

  std::string notes_file() const { return tuner_.notes_.file().string(); }

  Tuner& tuner_;
  const Problem& problem_;
  const std::set<std::string> notes_;
  Trial trial_;
  std::vector<Candidates> libraries_;
  std::string complaint_ = "the library suggests none that fits the planned workspace";
};

Tuner::Tuner(const Queue& queue, const Ranks& ranks, CardNotes& notes, std::string platform, const Options& options)
    : queue_(queue), ranks_(ranks), notes_(notes), platform_(std::move(platform)), options_(options) {}

const Choice& Tuner::choose(const Problem& problem) {
  const auto known = chosen_.find(problem.name);
  if (known != chosen_.end() && !notes_.is_own(known->second.wrong_note)) return known->second;

  const std::string key = platform_ + ": " + problem.name;
  const std::optional on_record = choices_.contains(key) ? std::optional(choices_[key]) : std::nullopt;
  if (on_record == kNoEngine) return chosen_[problem.name] = {.complaint = "none would do when this run began"};

  Search search(*this, problem);
  Search::Found found = on_record ? search.at(*on_record) : Search::Found{};
  if (!found.engine) found = search.best();
  choices_[key] = found.place;
  return chosen_[problem.name] = {found.engine, found.wrong_note, search.complaint()};
}

}  // namespace lockstep::cuda
