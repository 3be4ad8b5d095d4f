#include "lockstep/data/dataset.h"

namespace lockstep {

std::vector<EvaluationSet> only_set(std::shared_ptr<const Dataset> samples) {
  if (!samples) return {};
  return {{.samples = std::move(samples)}};
}

int64_t Data::eval_samples() const {
  int64_t samples = 0;
  for (const EvaluationSet& set : eval_sets) samples += set.samples->size();
  return samples;
}

}  // namespace lockstep
