#include "train/stop_rules.h"

#include <algorithm>

#include "lockstep/cluster/launcher.h"
#include "lockstep/cluster/signals.h"
#include "lockstep/core/log.h"

namespace lockstep {
namespace {

constexpr const char* kStopFile = "STOP";
/// How often the run folder is polled. A shared filesystem may take longer to answer than a step does.
constexpr double kSecondsBetweenLooks = 0.25;
/// Time reserved for the launcher's startup, which no rank can measure, and for shutting down MPI.
constexpr double kSpareSeconds = 2;

}  // namespace

void StopRules::begin(const RunFolder* folder) {
  since_call_.restart();
  folder_ = folder;
  if (folder_ == nullptr) return;
  std::error_code missing;
  const auto written = std::filesystem::last_write_time(folder_->path() / kStopFile, missing);
  if (missing) return;
  const std::chrono::duration<double> age = std::filesystem::file_time_type::clock::now() - written;
  if (age.count() <= seconds_before_launch() + since_launch_.seconds()) return;
  log::info("removing a {} file from before this launch", kStopFile);
  remove_stop_file();
}

StopRequest StopRules::request(double seconds_to_save) {
  // The maximum decays, so that one slow step does not count forever.
  longest_seconds_ = std::max(0.99 * longest_seconds_, since_call_.seconds());
  since_call_.restart();

  if (folder_ != nullptr && since_look_.seconds() >= kSecondsBetweenLooks) {
    since_look_.restart();
    if (is_present(folder_->path() / kStopFile)) return StopRequest::kStop;
  }
  const double needed =
      seconds_before_launch() + since_launch_.seconds() + 2 * longest_seconds_ + seconds_to_save + kSpareSeconds;
  const std::optional<double>& limit = config_.train.time_limit_minutes;
  return stop_was_signalled() || (is_root_ && limit && needed >= 60 * *limit) ? StopRequest::kInterrupt
                                                                              : StopRequest::kGoOn;
}

void StopRules::remove_stop_file() const { std::filesystem::remove(folder_->path() / kStopFile); }

}  // namespace lockstep
