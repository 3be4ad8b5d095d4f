#pragma once

#include <array>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "lockstep/data/dataset.h"
#include "lockstep/data/order.h"

namespace lockstep {

/// A micro-batch on the host. Rows from `real_rows` on are padding.
struct Batch {
  SampleBuffer samples;
  std::vector<int64_t> positions;  ///< Each row's position in the stream of samples.
  std::int32_t real_rows = 0;
  std::size_t length_bucket = 0;     ///< In training, all ranks use the same one, and so run the same program.
  std::vector<std::string> damaged;  ///< The error message of each damaged sample that was left out.
};

/// One rank's micro-batches, which a pool of threads reads ahead, sample by sample.
class BatchStream {
 public:
  /// Starts at stream position `start`. With a seed the samples are shuffled and augmented.
  BatchStream(const Dataset& dataset, const SampleLayout& layout, const BatchSplit& split, int64_t start,
              std::optional<std::uint64_t> seed, int threads = 1);

  /// The next micro-batch, valid until the next call. Rethrows any error from reading it except DamagedSample.
  const Batch& next();
  /// Like next(), but a sample that cannot be read becomes padding, and the first error is stored in `failure`.
  const Batch& next(std::exception_ptr& failure);

  static int64_t memory_bytes(const SampleLayout& layout, int64_t micro_batch_size);

 private:
  /// One slot is in use and two are read ahead, so that one slow sample does not leave the threads idle.
  static constexpr int kSlots = 3;

  struct Slot {
    Batch batch;
    Rows rows;
    std::vector<int64_t> samples;
    int64_t claimed = 0;  // The rows that threads have started to read.
    int64_t done = 0;     // The rows that threads have finished reading.
    std::vector<std::exception_ptr> errors;
  };

  int64_t sample_of(int64_t position);
  int64_t shuffled_sample_of(int64_t position) const;
  /// The rows whose longest sample decides the length bucket of this rank's `index`th micro-batch.
  Rows rows_of_one_length(int64_t index) const;
  void assign(int64_t index);
  Slot* oldest_with_work();
  void work(const std::stop_token& stop);
  /// Returns the error, if there is one.
  std::exception_ptr read(int64_t index, int64_t position, const Sample& sample) const;
  void read_row(Slot& slot, int64_t row) const;
  void close_gaps(Slot& slot, std::exception_ptr& failure) const;

  const Dataset& dataset_;
  const SampleLayout layout_;
  const BatchSplit split_;
  const int64_t start_;
  const std::optional<std::uint64_t> seed_;
  std::optional<SortedOrder> sorted_order_;

  std::mutex mutex_;
  std::condition_variable_any has_work_;
  std::condition_variable is_ready_;
  std::array<Slot, kSlots> slots_;     // Micro-batch i lies in slot i % kSlots.
  int64_t index_ = 0;                  // The index of the micro-batch that next() will return.
  std::vector<std::jthread> workers_;  // Declared last, so that the threads are joined first.
};

}  // namespace lockstep
