#include "lockstep/diagnostics/loss_watch.h"

#include <algorithm>
#include <cmath>

namespace lockstep {
namespace {

constexpr std::size_t kWindow = 50;
constexpr std::size_t kFewest = 5;
constexpr int kHighsOfASpike = 3;

}  // namespace

std::optional<LossWatch::Spike> LossWatch::observe(int64_t step, double loss) {
  if (!std::isfinite(loss)) return {};
  if (loss > limit_) {
    if (++highs_in_a_row_ < kHighsOfASpike) return {};
    const Spike spike{last_usual_step_, top_, loss};
    *this = {};
    return spike;
  }
  highs_in_a_row_ = 0;
  last_usual_step_ = step;
  recent_.push_back(loss);
  if (recent_.size() > kWindow) recent_.pop_front();
  const auto [bottom, top] = std::ranges::minmax(recent_);
  if (recent_.size() >= kFewest && (recent_.size() < kWindow || top <= top_)) {
    top_ = top;
    // The last two terms keep noise in a very steady or very small loss from counting as a spike.
    limit_ = top + std::max({top - bottom, 0.25 * std::abs(top), 0.5});
  }
  return {};
}

}  // namespace lockstep
