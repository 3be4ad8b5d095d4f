#include "lockstep/replica/damage_report.h"

#include <sstream>

#include "lockstep/core/log.h"
#include "lockstep/core/units.h"

namespace lockstep {

DamageReport::DamageReport(const Cluster& cluster, const Data& data) : cluster_(cluster), budget_(data.max_damaged) {
  for (const std::string& message : data.damaged) add(message);
}

void DamageReport::share(const std::vector<std::string>& met) {
  if (!budget_) return;
  std::string news;
  for (const std::string& message : met) news += known_.contains(message) ? "" : message + '\0';
  if (cluster_.max(std::ssize(news)) == 0) return;
  for (const std::string& of_rank : cluster_.gather(news)) {
    std::istringstream messages(of_rank);
    for (std::string message; std::getline(messages, message, '\0');) add(message);
  }
}

void DamageReport::refuse_too_much() const {
  if (!is_too_much()) return;
  if (nothing_evaluated_)
    throw SharedError(ExitStatus::kRefused,
                      "no evaluation sample could be read; mend the files that the warnings name");
  throw SharedError(ExitStatus::kRefused,
                    fmt::format("{} could not be used, and data.max_damaged is {}. The last is {}. Mend or remove the "
                                "files that the warnings name and pass --resume, or raise the limit",
                                count_of(count(), "image"), budget_.value(), latest_));
}

void DamageReport::add(const std::string& message) {
  if (!known_.insert(message).second) return;
  log::warn("skipping {}", message);
  latest_ = message;
}

}  // namespace lockstep
