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

/// In all, so far. For the main thread.
double seconds_waited();

/// Plain bytes, to be sent to another rank.
struct Snapshot {
  std::uint64_t pulses = 0;
  int64_t step = 0;
  bool waiting = false;
  std::array<char, 47> phase{};
};

Snapshot snapshot();

}  // namespace lockstep::activity
