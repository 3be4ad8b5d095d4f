#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "lockstep/core/integer.h"

namespace lockstep {

/// The sample at a position of the endless stream of shuffled epochs. It is a pure function, so the position is all
/// that a checkpoint needs, and it takes no memory.
int64_t sample_at(int64_t position, int64_t samples, std::uint64_t seed);

class Dataset;
struct SampleLayout;

/// The sample order for samples that differ in length. Fixed windows of sample_at()'s stream are sorted by length, and
/// each window's batches are then shuffled. So a batch needs little padding, and the order is still a function of the
/// position.
class SortedOrder {
 public:
  SortedOrder(const Dataset& dataset, const SampleLayout& layout, int64_t batch_size, std::uint64_t seed);

  int64_t window_size() const { return batches_ * batch_size_; }
  int64_t at(int64_t position);

 private:
  const Dataset& dataset_;
  int64_t batch_size_;
  int64_t batches_;  // The number of batches in a window.
  std::uint64_t seed_;
  int64_t window_ = -1;
  std::vector<std::pair<int64_t, int64_t>> sorted_;  // The (length, sample) pairs of window `window_`.
};

/// A range of consecutive positions in the stream of samples.
struct Rows {
  int64_t first = 0;
  int64_t count = 0;
};

/// Assigns a batch's micro-batches to one rank. The batch is cut into micro-batches by position, whatever the number of
/// ranks, and they are assigned to the ranks round-robin.
struct BatchSplit {
  int64_t batch_size = 0;
  int64_t micro_batch_size = 0;
  int ranks = 1;
  int rank = 0;
  /// Set if every micro-batch communicates. Then all ranks run as many as rank 0, and their last ones may be empty.
  bool equal_counts = false;
  bool pads_by_turn = false;  ///< See rows_padded_alike().

  /// How many micro-batches this rank runs in a step. A rank that gets no sample runs an empty one, so that it still
  /// takes part in the all-reduce.
  int64_t micro_batches() const {
    return std::max<int64_t>(1, ceil_div(ceil_div(batch_size, micro_batch_size) - (equal_counts ? 0 : rank), ranks));
  }

  /// The rows of this rank's `index`th micro-batch, counting on through the batches that follow position `start`.
  Rows rows(int64_t start, int64_t index) const {
    const int64_t first = (index % micro_batches() * ranks + rank) * micro_batch_size;
    return {start + index / micro_batches() * batch_size + first,
            std::clamp<int64_t>(batch_size - first, 0, micro_batch_size)};
  }

  /// The rows that training pads to one length with those of rows(): the batch, or with `pads_by_turn` the
  /// micro-batches that the ranks compute at the same time. The ranks' last micro-batches exchange gradients, so they
  /// are always padded alike.
  Rows rows_padded_alike(int64_t start, int64_t index) const {
    const int64_t turns = pads_by_turn ? std::max<int64_t>(1, ceil_div(batch_size, micro_batch_size) / ranks) : 1;
    const int64_t turn = std::min(index % micro_batches(), turns - 1);
    const int64_t first = turn * ranks * micro_batch_size;
    return {start + index / micro_batches() * batch_size + first,
            turn + 1 < turns ? ranks * micro_batch_size : batch_size - first};
  }
};

}  // namespace lockstep
