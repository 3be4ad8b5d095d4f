#include "lockstep/tasks/metric_sums.h"

#include <algorithm>

namespace lockstep {

std::vector<double> MetricSums::means(const std::string& name) const {
  const auto metric = std::ranges::find(metrics, name, [](const auto& each) { return each.first; });
  std::vector<double> values = metric != metrics.end() ? metric->second : std::vector<double>{};
  for (double& value : values) value /= count;
  return values;
}

Record MetricSums::record() const {
  Record record;
  for (const auto& metric : metrics) {
    const std::vector<double> values = means(metric.first);
    record.add(metric.first, values.size() == 1 ? Record::Field(values.front()) : Record::list(values));
  }
  return record;
}

void MetricSums::add(const MetricSums& other) {
  samples += other.samples;
  count += other.count;
  for (std::size_t index = 0; index < metrics.size(); ++index) {
    std::vector<double>& sums = metrics[index].second;
    std::ranges::transform(sums, other.metrics[index].second, sums.begin(), std::plus{});
  }
}

}  // namespace lockstep
