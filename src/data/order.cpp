#include "lockstep/data/order.h"

#include <bit>
#include <utility>

#include "lockstep/core/random.h"
#include "lockstep/data/dataset.h"

namespace lockstep {

int64_t sample_at(int64_t position, int64_t samples, std::uint64_t seed) {
  // A Feistel network permutes the numbers of 2 * half_bits bits. Applying it again until the result is below `samples`
  // permutes those (Black and Rogaway 2002). A floor on the width keeps the shuffles of tiny sets even.
  constexpr std::uint64_t kRounds = 8;
  static const RandomStream purpose = random_stream(0, "order");
  const RandomStream random{purpose.key ^ seed};
  const auto limit = static_cast<std::uint64_t>(samples);
  const auto half_bits = std::max<std::uint64_t>(3, (std::bit_width(limit - 1) + 1) / 2);
  const std::uint64_t mask = (std::uint64_t{1} << half_bits) - 1;
  const int64_t epoch = position / samples;

  std::uint64_t index = position % samples;
  do {
    std::uint64_t left = index >> half_bits;
    std::uint64_t right = index & mask;
    for (std::uint64_t round = 0; round < kRounds; ++round) {
      left = std::exchange(right, left ^ (random.draw(epoch, right * kRounds + round).word[0] & mask));
    }
    index = left << half_bits | right;
  } while (index >= limit);
  return static_cast<int64_t>(index);
}

// A window is at most one epoch long. Otherwise sorting would fill a batch with copies of a few samples.
SortedOrder::SortedOrder(const Dataset& dataset, const SampleLayout& layout, int64_t batch_size, std::uint64_t seed)
    : dataset_(dataset),
      batch_size_(batch_size),
      batches_(std::clamp<int64_t>(dataset.size() / batch_size, 1, layout.pads_tightly ? 1024 : 64)),
      seed_(seed) {}

int64_t SortedOrder::at(int64_t position) {
  const int64_t size = window_size();
  if (std::exchange(window_, position / size) != position / size) {
    sorted_.resize(size);
    for (int64_t index = 0; index < size; ++index) {
      const int64_t sample = dataset_.sample_at_position(window_ * size + index, seed_);
      sorted_[index] = {dataset_.length(sample), sample};
    }
    std::ranges::stable_sort(sorted_, {}, [](const auto& entry) { return entry.first; });
  }
  return sorted_[sample_at(position / batch_size_, batches_, ~seed_) * batch_size_ + position % batch_size_].second;
}

}  // namespace lockstep
