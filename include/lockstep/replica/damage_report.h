#pragma once

#include <algorithm>
#include <set>
#include <string>
#include <vector>

#include "lockstep/cluster/cluster.h"
#include "lockstep/data/dataset.h"
#include "lockstep/report/record.h"

namespace lockstep {

/// The damaged samples that this launch has skipped. All ranks know the same ones.
class DamageReport {
 public:
  DamageReport(const Cluster& cluster, const Data& data);

  /// Collective. Shares the damaged samples that this rank has found, and warns of each that is new to the job.
  void share(const std::vector<std::string>& met);
  void note_evaluation(const std::vector<Record>& of_sets) {
    nothing_evaluated_ =
        std::ranges::any_of(of_sets, [](const Record& metrics) { return metrics.number("samples") == 0; });
  }

  int64_t count() const { return std::ssize(known_); }
  bool is_too_much() const { return nothing_evaluated_ || (budget_ && count() > *budget_); }
  /// Refuses the job if too many samples are damaged. All ranks throw together.
  void refuse_too_much() const;

 private:
  void add(const std::string& message);

  const Cluster& cluster_;
  std::optional<int64_t> budget_;
  std::set<std::string> known_;
  std::string latest_;
  bool nothing_evaluated_ = false;
};

}  // namespace lockstep
