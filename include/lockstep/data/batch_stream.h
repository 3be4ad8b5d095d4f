#pragma once

#include <array>
#include <future>
#include <optional>
#include <vector>

#include "lockstep/data/dataset.h"
#include "lockstep/data/order.h"

namespace lockstep {

/// A micro-batch on the host. Rows from `real_rows` on are padding: zeros, with no labels.
struct Batch {
  std::vector<std::byte> inputs;
  std::vector<std::int32_t> labels;
  std::vector<int64_t> positions;
  std::int32_t real_rows = 0;
};

/// One rank's micro-batches, each read in the background while the one before it is in use.
class BatchStream {
 public:
  /// Starts at stream position `start`. Without a seed the samples come in their own order.
  BatchStream(const Dataset& dataset, const SampleLayout& layout, const Deal& deal, int64_t start,
              std::optional<std::uint64_t> shuffle_seed, int threads = 1);

  /// Valid until the next call. Throws what reading it threw.
  const Batch& next();

  static int64_t memory_bytes(const SampleLayout& layout, int64_t micro_batch_size);

 private:
  void read_ahead();
  void fill(Batch& batch, Rows rows) const;
  void read_samples(Batch& batch, Rows rows, int64_t begin, int64_t end) const;

  const Dataset& dataset_;
  SampleLayout layout_;
  Deal deal_;
  int64_t start_;
  std::optional<std::uint64_t> shuffle_seed_;
  int threads_;
  std::array<Batch, 2> batches_;
  int64_t index_ = 0;          // Of the micro-batch being read.
  std::future<void> reading_;  // Last, so that it is waited for before the batches go.
};

}  // namespace lockstep
