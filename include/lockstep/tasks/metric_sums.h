#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "lockstep/report/record.h"
#include "lockstep/tasks/class_tally.h"

namespace lockstep {

/// The loss and the metrics of a step or an evaluation, summed over its micro-batches and ranks.
struct MetricSums {
  /// A metric's sums divided by the count. Empty if there is none of that name.
  std::vector<double> means(const std::string& name) const;

  /// The means of all metrics. A metric with several elements is a list.
  Record record() const;
  /// Adds the sums of other samples.
  void add(const MetricSums& other);

  double samples = 0;
  double count = 0;
  std::vector<std::pair<std::string, std::vector<double>>> metrics;  ///< The loss comes first.
  std::vector<double> sample_losses;  ///< Each sample's summed loss, for a set of questions only.
  std::optional<ClassTally> classes;  ///< For the evaluation of a classifier.
};

}  // namespace lockstep
