#include "lockstep/tasks/evaluation_sums.h"

#include <algorithm>

namespace lockstep {

std::vector<double> EvaluationSums::means(const std::string& name) const {
  const auto metric = std::ranges::find(metrics, name, [](const auto& each) { return each.first; });
  std::vector<double> values = metric != metrics.end() ? metric->second : std::vector<double>{};
  for (double& value : values) value /= count;
  return values;
}

void EvaluationSums::add(const EvaluationSums& other) {
  samples += other.samples;
  count += other.count;
  for (std::size_t index = 0; index < metrics.size(); ++index) {
    std::vector<double>& sums = metrics[index].second;
    std::ranges::transform(sums, other.metrics[index].second, sums.begin(), std::plus{});
  }
}

}  // namespace lockstep
