#include "train/stop_rules.h"

#include <algorithm>

#include "lockstep/cluster/launcher.h"
#include "lockstep/cluster/signals.h"

namespace lockstep {
namespace {

constexpr const char* kStopFile = "STOP";
/// A shared filesystem may take longer to answer than a step does.
constexpr double kSecondsBetweenLooks = 0.25;
/// For the launcher's start, which no rank sees, and for leaving MPI.
constexpr double kSpareSeconds = 2;

}  // namespace

Wish StopRules::wish(double seconds_to_save) {
  // Fading, so that one slow step does not count for ever.
  longest_seconds_ = std::max(0.99 * longest_seconds_, since_call_.seconds());
  since_call_.restart();

  if (is_root_ && config_.output_dir && since_look_.seconds() >= kSecondsBetweenLooks) {
    since_look_.restart();
    if (std::error_code ignored; std::filesystem::exists(*config_.output_dir / kStopFile, ignored)) return Wish::kStop;
  }
  const double needed =
      seconds_before_launch() + since_launch_.seconds() + 2 * longest_seconds_ + seconds_to_save + kSpareSeconds;
  const std::optional<double>& limit = config_.train.time_limit_minutes;
  return stop_was_signalled() || (is_root_ && limit && needed >= 60 * *limit) ? Wish::kInterrupt : Wish::kGoOn;
}

void StopRules::remove_stop_file() const { std::filesystem::remove(config_.output_dir.value() / kStopFile); }

}  // namespace lockstep
