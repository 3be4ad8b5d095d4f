#pragma once

#include <string>
#include <utility>
#include <vector>

namespace lockstep {

/// What an evaluation has added up over its micro-batches and ranks.
struct EvaluationSums {
  /// The metric's sums over the count. Empty if there is none of that name.
  std::vector<double> means(const std::string& name) const;

  /// Joins those of other samples.
  void add(const EvaluationSums& other);

  double samples = 0;
  double count = 0;
  std::vector<std::pair<std::string, std::vector<double>>> metrics;  ///< The loss comes first.
};

}  // namespace lockstep
