#pragma once

#include <array>
#include <cstdint>

#include "lockstep/core/integer.h"

/// What this process is doing, for the watchdog. Work that can take long calls pulse() as it goes.
namespace lockstep::activity {

/// Tells the watchdog that this process is making progress. Any thread may call it.
void pulse();

/// Records the current training step, for the watchdog's messages.
void set_step(int64_t step);

/// Names what the main thread is doing within a scope. The watchdog prints the name after "while", as in "while
/// saving". The name must be a string literal.
class Phase {
 public:
  explicit Phase(const char* name);
  ~Phase();
  Phase(const Phase&) = delete;
  Phase& operator=(const Phase&) = delete;

 private:
  const char* outer_;
};

/// Marks a scope in which the main thread waits for other ranks, so that the watchdog does not blame this rank for a
/// stall. Has no effect on other threads.
class Waiting {
 public:
  Waiting();
  ~Waiting();
  Waiting(const Waiting&) = delete;
  Waiting& operator=(const Waiting&) = delete;
};

/// Multiplies the watchdog's timeout by `factor` within a scope, for a single call that can be slow without being
/// stuck. Any thread may create one.
class Patience {
 public:
  /// The factor for fsync, which waits for all pending writes to the disk or the file server.
  static constexpr int kForTheDisk = 10;
  /// The factor for writing results to a pager, which blocks for as long as a person reads.
  static constexpr int kForAReader = 1'000'000;

  explicit Patience(int factor);
  ~Patience();
  Patience(const Patience&) = delete;
  Patience& operator=(const Patience&) = delete;

 private:
  int factor_;
};

/// The total time that the main thread has spent waiting for other ranks. Only the main thread may call it.
double seconds_waited();

/// This process's activity, in a trivially copyable form that can be sent to another rank.
struct Snapshot {
  std::uint64_t pulses = 0;
  int64_t step = 0;
  int patience = 1;
  bool waiting = false;
  std::array<char, 47> phase{};
};

Snapshot snapshot();

}  // namespace lockstep::activity
