#include "lockstep/data/dataset.h"

namespace lockstep {
namespace {

class Subset final : public Dataset {
 public:
  Subset(const Dataset& whole, std::vector<int64_t> samples) : whole_(whole), samples_(std::move(samples)) {}

  int64_t size() const override { return std::ssize(samples_); }
  std::int32_t label(int64_t index) const override { return whole_.label(samples_[index]); }
  std::vector<std::int32_t> labels(int64_t index) const override { return whole_.labels(samples_[index]); }

  void read(int64_t index, const Sample& sample) const override { whole_.read(samples_[index], sample); }

  void read_augmented(int64_t index, const SampleRng& rng, const Sample& sample) const override {
    whole_.read_augmented(samples_[index], rng, sample);
  }

 private:
  const Dataset& whole_;
  std::vector<int64_t> samples_;
};

}  // namespace

std::unique_ptr<const Dataset> subset_of(const Dataset& whole, std::vector<int64_t> samples) {
  return std::make_unique<Subset>(whole, std::move(samples));
}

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
