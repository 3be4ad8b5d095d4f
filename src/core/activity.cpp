#include "lockstep/core/activity.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <thread>

#include "lockstep/core/stopwatch.h"

namespace lockstep::activity {
namespace {

const std::thread::id main_thread = std::this_thread::get_id();
std::atomic<std::uint64_t> pulses = 0;
std::atomic<int64_t> current_step = 0;
std::atomic<const char*> current_phase = "starting";
std::atomic<int> waits = 0;  // A depth, because Waiting scopes nest.
std::atomic<int> patience_factors = 0;
Stopwatch current_wait;
double earlier_waits = 0;

}  // namespace

void pulse() { pulses.fetch_add(1, std::memory_order_relaxed); }

void set_step(int64_t step) { current_step = step; }

Phase::Phase(const char* name) : outer_(current_phase.exchange(name)) { pulse(); }

Phase::~Phase() { current_phase = outer_; }

Waiting::Waiting() {
  if (std::this_thread::get_id() == main_thread && waits++ == 0) current_wait.restart();
}

Waiting::~Waiting() {
  pulse();
  if (std::this_thread::get_id() == main_thread && --waits == 0) earlier_waits += current_wait.seconds();
}

Patience::Patience(int factor) : factor_(factor) { patience_factors += factor; }

Patience::~Patience() {
  pulse();
  patience_factors -= factor_;
}

double seconds_waited() { return earlier_waits; }

Snapshot snapshot() {
  Snapshot now{.patience = std::max(1, patience_factors.load()), .waiting = waits > 0};
  // Read the pulses after the patience and waiting state, so that a wait that has just ended is seen with its pulse.
  now.pulses = pulses;
  now.step = current_step;
  std::strncpy(now.phase.data(), current_phase, now.phase.size() - 1);
  return now;
}

}  // namespace lockstep::activity
