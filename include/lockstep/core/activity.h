#pragma once

#include <array>
#include <cstdint>

#include "lockstep/core/integer.h"

/// What this process is doing, for the watchdog. Work that can take long calls pulse() as it goes.
namespace lockstep::activity {

/// Any thread may call it.
void pulse();

/// The step that is being computed, or was last.
void set_step(int64_t step);

/// Names what the main thread does while it exists, to follow "while": "saving". The text must be a literal.
class Phase {
 public:
  explicit Phase(const char* name);
  ~Phase();
  Phase(const Phase&) = delete;
  Phase& operator=(const Phase&) = delete;

 private:
  const char* outer_;
};

/// While it exists, the main thread waits for other ranks, and a stall is not its fault. It has no effect elsewhere.
class Waiting {
 public:
  Waiting();
  ~Waiting();
  Waiting(const Waiting&) = delete;
  Waiting& operator=(const Waiting&) = delete;
};

/// While it exists, the process may go `factor` times as long without progress: for a single call that can be slow and
/// still sound. Any thread may make one.
class Patience {
 public:
  /// For a sync, which waits for all that the disk or the server has been given.
  static constexpr int kForTheDisk = 10;
  /// For a person who reads the results in a pager.
  static constexpr int kForAReader = 1'000'000;

  explicit Patience(int factor);
  ~Patience();
  Patience(const Patience&) = delete;
  Patience& operator=(const Patience&) = delete;

 private:
  int factor_;
};

/// In all, so far. For the main thread.
double seconds_waited();

/// Plain bytes, to be sent to another rank.
struct Snapshot {
  std::uint64_t pulses = 0;
  int64_t step = 0;
  int patience = 1;
  bool waiting = false;
  std::array<char, 47> phase{};
};

Snapshot snapshot();

}  // namespace lockstep::activity
