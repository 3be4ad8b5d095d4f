#include "data/mixture.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace lockstep {
namespace {

/// The parts' samples one after another. Training draws from the parts in proportion to their weights, and goes through
/// each part in shuffled epochs of its own.
class Mixture final : public Dataset {
 public:
  explicit Mixture(const std::vector<MixPart>& parts) {
    for (const MixPart& part : parts) {
      parts_.push_back(part.samples);
      starts_.push_back(starts_.back() + part.samples->size());
      weights_.push_back(std::max<int64_t>(1, std::llround(part.weight * 0x1p30)));
    }
  }

  int64_t size() const override { return starts_.back(); }

  /// The first part takes evenly spread positions, as in Bresenham's line. The others share what is left in the same
  /// way. So any stretch of the stream has each part's share, within a few samples.
  int64_t sample_at_position(int64_t position, std::uint64_t seed) const override {
    int64_t remaining = std::accumulate(weights_.begin(), weights_.end(), int64_t{0});
    for (std::size_t part = 0;; remaining -= weights_[part++]) {
      // floor(count * weight / remaining), without overflow.
      const auto taken_of = [&](int64_t count) {
        return count / remaining * weights_[part] + count % remaining * weights_[part] / remaining;
      };
      const int64_t taken = taken_of(position);
      if (taken_of(position + 1) > taken)
        return starts_[part] + parts_[part]->sample_at_position(taken, seed ^ (std::uint64_t{part} << 48U));
      position -= taken;
    }
  }

  int64_t length(int64_t index) const override {
    const auto [part, within] = locate(index);
    return part->length(within);
  }

  std::int32_t label(int64_t index) const override {
    const auto [part, within] = locate(index);
    return part->label(within);
  }

  std::vector<std::int32_t> labels(int64_t index) const override {
    const auto [part, within] = locate(index);
    return part->labels(within);
  }

  void read(int64_t index, const Sample& sample) const override {
    const auto [part, within] = locate(index);
    part->read(within, sample);
  }

  void read_augmented(int64_t index, const SampleRng& rng, const Sample& sample) const override {
    const auto [part, within] = locate(index);
    part->read_augmented(within, rng, sample);
  }

 private:
  std::pair<const Dataset*, int64_t> locate(int64_t index) const {
    const auto part = std::ranges::upper_bound(starts_, index) - starts_.begin() - 1;
    return {parts_[part].get(), index - starts_[part]};
  }

  std::vector<std::shared_ptr<const Dataset>> parts_;
  std::vector<int64_t> starts_{0};  // Each part's first sample, and then the end.
  std::vector<int64_t> weights_;
};

}  // namespace

void train_on_mix(std::vector<MixPart> parts, Data& data) {
  double total = 0;
  for (const MixPart& part : parts) total += part.weight;
  for (MixPart& part : parts) {
    if (part.samples->size() == 0) {
      refuse("data.train: {} has a weight, but no sample to train on, as it is empty, evaluated or held out; remove it",
             part.name);
    }
    part.weight /= total;
    // The weights decide the order, so a resume must notice when they change.
    const int64_t millionths = std::llround(1e6 * part.weight);
    data.digest.add(std::as_bytes(std::span(&millionths, 1)));
  }
  data.train = std::make_shared<Mixture>(parts);
  data.mix = std::move(parts);
}

}  // namespace lockstep
