#include "lockstep/data/batch_stream.h"

#include <algorithm>

#include "data/mixing.h"
#include "lockstep/core/activity.h"

namespace lockstep {
namespace {

bool is_damage(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const DamagedSample&) {
    return true;
  } catch (...) {
    return false;
  }
}

}  // namespace

BatchStream::BatchStream(const Dataset& dataset, const SampleLayout& layout, const BatchSplit& split, int64_t start,
                         std::optional<std::uint64_t> seed, int threads)
    : dataset_(dataset), layout_(layout), split_(split), start_(start), seed_(seed) {
  if (seed && layout.length_buckets() > 1) sorted_order_.emplace(dataset, layout, split.batch_size, *seed);
  for (int index = 0; index < kSlots; ++index) {
    Batch& batch = slots_[index].batch;
    batch.samples.resize(layout, split.micro_batch_size);
    batch.positions.resize(split.micro_batch_size);
    assign(index);
  }
  for (int thread = 0; thread < threads; ++thread)
    workers_.emplace_back([this](const std::stop_token& stop) { work(stop); });
}

const Batch& BatchStream::next() {
  std::exception_ptr failure;
  const Batch& batch = next(failure);
  if (failure) std::rethrow_exception(failure);
  return batch;
}

const Batch& BatchStream::next(std::exception_ptr& failure) {
  const activity::Phase phase("reading data");
  std::unique_lock lock(mutex_);
  if (index_ > 0) assign(index_ - 1 + kSlots);
  has_work_.notify_all();
  Slot& slot = slots_[index_ % kSlots];
  is_ready_.wait(lock, [&] { return slot.done == slot.rows.count; });
  ++index_;
  lock.unlock();
  close_gaps(slot, failure);
  return slot.batch;
}

int64_t BatchStream::memory_bytes(const SampleLayout& layout, int64_t micro_batch_size) {
  return kSlots * micro_batch_size * (layout.bytes() + size_of(DType::kI64));
}

int64_t BatchStream::sample_of(int64_t position) {
  if (sorted_order_) return sorted_order_->at(position);
  return seed_ ? shuffled_sample_of(position) : position % dataset_.size();
}

int64_t BatchStream::shuffled_sample_of(int64_t position) const {
  return dataset_.sample_at_position(position / layout_.mixing.repeats, seed_.value());
}

// Ranks whose programs communicate must run the same program. In training they always do, and in evaluation if the
// weights are sharded.
Rows BatchStream::rows_of_one_length(int64_t index) const {
  if (seed_) return split_.rows_padded_alike(start_, index);
  if (!split_.equal_counts) return split_.rows(start_, index);
  return BatchSplit{split_.batch_size, split_.micro_batch_size * split_.ranks}.rows(start_, index);
}

void BatchStream::assign(int64_t index) {
  Slot& slot = slots_[index % kSlots];
  slot.rows = split_.rows(start_, index);
  slot.claimed = slot.done = 0;
  slot.errors.assign(slot.rows.count, nullptr);
  slot.samples.resize(slot.rows.count);
  for (int64_t row = 0; row < slot.rows.count; ++row) slot.samples[row] = sample_of(slot.rows.first + row);
  if (layout_.length_buckets() == 1) return;

  const Rows alike = rows_of_one_length(index);
  int64_t longest = 0;
  for (int64_t row = 0; row < alike.count; ++row)
    longest = std::max(longest, dataset_.length(sample_of(alike.first + row)));
  slot.batch.length_bucket = layout_.length_bucket_for(longest);
  slot.batch.samples.resize(layout_.of_length_bucket(slot.batch.length_bucket), split_.micro_batch_size);
}

BatchStream::Slot* BatchStream::oldest_with_work() {
  for (int64_t index = index_; index < index_ + kSlots; ++index) {
    if (Slot& slot = slots_[index % kSlots]; slot.claimed < slot.rows.count) return &slot;
  }
  return nullptr;
}

void BatchStream::work(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (has_work_.wait(lock, stop, [&] { return oldest_with_work() != nullptr; }) && !stop.stop_requested()) {
    Slot& slot = *oldest_with_work();
    const int64_t row = slot.claimed++;
    lock.unlock();
    try {
      read_row(slot, row);
    } catch (...) {  // Out of memory for a partner.
      slot.errors[row] = std::current_exception();
    }
    activity::pulse();
    lock.lock();
    if (++slot.done == slot.rows.count) is_ready_.notify_one();
  }
}

std::exception_ptr BatchStream::read(int64_t index, int64_t position, const Sample& sample) const {
  try {
    seed_ ? dataset_.read_augmented(index, {random_stream(*seed_, "augment"), position}, sample)
          : dataset_.read(index, sample);
    fill_targets(dataset_, index, sample);
    return nullptr;
  } catch (...) {
    return std::current_exception();
  }
}

void BatchStream::read_row(Slot& slot, int64_t row) const {
  const int64_t position = slot.rows.first + row;
  const int64_t place = (position - start_) % split_.batch_size;
  const bool mixes = seed_ && layout_.mixing.is_on();
  const int64_t distance = mixes ? partner_of(place, split_.batch_size, layout_.mixing) - place : 0;
  const int64_t other = row + distance;
  const bool is_inside = other >= 0 && other < slot.rows.count;
  if (is_inside && other < row) return;  // The thread of the partner's row reads both.
  const Sample sample = slot.batch.samples.row(row);
  slot.errors[row] = read(slot.samples[row], position, sample);
  if (distance == 0) return;

  SampleBuffer outside(layout_, is_inside ? 0 : 1);
  const Sample partner = is_inside ? slot.batch.samples.row(other) : outside.row(0);
  const std::exception_ptr error = read(shuffled_sample_of(position + distance), position + distance, partner);
  if (is_inside) {
    slot.errors[other] = error;
  } else if (error && !is_damage(error)) {
    slot.errors[row] = error;
  }
  // The partner of a damaged image stays as it is.
  if (error || slot.errors[row]) return;
  mix_pair(sample, partner, {random_stream(*seed_, "mix"), std::min(position, position + distance)});
}

// A damaged sample's row becomes padding, so no rank's count of micro-batches changes, and every other sample stays in
// its micro-batch.
void BatchStream::close_gaps(Slot& slot, std::exception_ptr& failure) const {
  Batch& batch = slot.batch;
  batch.damaged.clear();
  int64_t kept = 0;
  for (int64_t row = 0; row < slot.rows.count; ++row) {
    try {
      if (slot.errors[row]) std::rethrow_exception(slot.errors[row]);
    } catch (const DamagedSample& damage) {
      batch.damaged.emplace_back(damage.what());
      continue;
    } catch (...) {
      if (!failure) failure = slot.errors[row];
      continue;
    }
    if (kept < row) batch.samples.copy_row(row, kept);
    batch.positions[kept++] = slot.rows.first + row;
  }
  for (int64_t row = kept; row < split_.micro_batch_size; ++row) batch.samples.pad_row(row);
  std::fill(batch.positions.begin() + kept, batch.positions.end(), slot.rows.first);
  batch.real_rows = static_cast<std::int32_t>(kept);
}

}  // namespace lockstep
