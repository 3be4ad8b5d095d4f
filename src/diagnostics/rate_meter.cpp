#include "lockstep/diagnostics/rate_meter.h"

#include <fmt/format.h>

namespace lockstep {

Record RateMeter::take(Replica& replica) {
  constexpr double kWorrying = 0.2;
  constexpr double kLeastSecondsLost = 0.5;
  const Cluster& cluster = machine_.cluster;
  const double seconds = std::exchange(seconds_, 0);
  const double rate = static_cast<double>(std::exchange(steps_, 0) * task_.config.train.batch_size) / seconds;
  Replica::Effort effort = replica.take_effort();
  cluster.sum(std::span(&effort.flops, 1));
  const double waited = static_cast<double>(cluster.max(std::llround(1e4 * effort.seconds_for_data / seconds))) / 1e4;

  Record rates{{"samples_per_second", rate}};
  if (task_.data.text.tokens_per_sample > 0) rates.add("tokens_per_second", rate * task_.data.text.tokens_per_sample);
  rates.add("flops_per_second", effort.flops / seconds);
  if (const double peak = machine_.backend.peak_flops(replica.plan().options.precision); peak > 0) {
    rates.add("utilization", effort.flops / seconds / cluster.size() / peak);
  }

  // Warn only after two records in a row, since the first record includes filling the pipeline.
  starved_records_ = waited > kWorrying ? starved_records_ + 1 : 0;
  starved_seconds_ = waited > kWorrying ? starved_seconds_ + waited * seconds : 0;
  if (starved_records_ >= 2 && starved_seconds_ > kLeastSecondsLost && !std::exchange(has_warned_, true)) {
    warning_ = fmt::format(
        "a rank waits for its data {:.0f}% of the time; raise data.workers, or give it more cores or a faster "
        "disk",
        100 * waited);
  }
  return rates.add("data_wait", waited);
}

}  // namespace lockstep
