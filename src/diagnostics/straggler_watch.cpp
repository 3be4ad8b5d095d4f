#include "lockstep/diagnostics/straggler_watch.h"

#include <algorithm>
#include <vector>

namespace lockstep {
namespace {

/// A straggler must be slow in three consecutive windows of two seconds' work, so that a brief load is not reported.
constexpr int64_t kWindowSeconds = 2;
constexpr int kStrikes = 3;
constexpr double kSlowerBy = 1.5;

}  // namespace

void StragglerWatch::add_step(double busy_seconds, int64_t micro_batches) {
  busy_seconds_ += busy_seconds;
  micro_batches_ += micro_batches;
}

std::optional<std::string> StragglerWatch::compare() {
  if (warned_ || cluster_.size() == 1 || cluster_.max(static_cast<int64_t>(busy_seconds_)) < kWindowSeconds) return {};
  std::vector<double> paces(cluster_.size());
  paces[cluster_.rank()] = std::exchange(busy_seconds_, 0) / static_cast<double>(std::exchange(micro_batches_, 0));
  cluster_.sum(paces);

  const auto slowest = static_cast<int>(std::ranges::max_element(paces) - paces.begin());
  std::ranges::sort(paces);
  const double ratio = paces.back() / paces[(paces.size() - 1) / 2];
  strikes_ = ratio < kSlowerBy ? 0 : slowest == suspect_ ? strikes_ + 1 : 1;
  suspect_ = slowest;
  warned_ = strikes_ == kStrikes;
  if (!warned_) return {};
  return fmt::format("{} takes {:.1f} times as long as the other ranks, which wait for it; see what else runs there",
                     cluster_.describe(slowest), ratio);
}

}  // namespace lockstep
