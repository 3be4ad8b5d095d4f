#include "lockstep/data/batch_stream.h"

#include <algorithm>

#include "lockstep/core/activity.h"

namespace lockstep {

BatchStream::BatchStream(const Dataset& dataset, const SampleLayout& layout, const Deal& deal, int64_t start,
                         std::optional<std::uint64_t> seed, int threads)
    : dataset_(dataset),
      input_bytes_(layout.input.bytes()),
      label_count_(layout.labels.elements()),
      deal_(deal),
      start_(start),
      seed_(seed) {
  for (int index = 0; index < kSlots; ++index) {
    Batch& batch = slots_[index].batch;
    batch.inputs.resize(deal.micro_batch_size * input_bytes_);
    batch.labels.resize(deal.micro_batch_size * label_count_);
    batch.positions.resize(deal.micro_batch_size);
    assign(index);
  }
  for (int thread = 0; thread < threads; ++thread)
    workers_.emplace_back([this](const std::stop_token& stop) { work(stop); });
}

const Batch& BatchStream::next() {
  const activity::Phase phase("reading data");
  std::unique_lock lock(mutex_);
  if (index_ > 0) assign(index_ - 1 + kSlots);
  has_work_.notify_all();
  Slot& slot = slots_[index_ % kSlots];
  is_ready_.wait(lock, [&] { return slot.done == slot.rows.count; });
  ++index_;
  lock.unlock();
  close_gaps(slot);
  return slot.batch;
}

int64_t BatchStream::memory_bytes(const SampleLayout& layout, int64_t micro_batch_size) {
  return kSlots * micro_batch_size * (layout.input.bytes() + i32(layout.labels).bytes() + size_of(DType::kI64));
}

void BatchStream::assign(int64_t index) {
  Slot& slot = slots_[index % kSlots];
  slot.rows = deal_.rows(start_, index);
  slot.claimed = slot.done = 0;
  slot.errors.assign(slot.rows.count, nullptr);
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
    } catch (...) {
      slot.errors[row] = std::current_exception();
    }
    activity::pulse();
    lock.lock();
    if (++slot.done == slot.rows.count) is_ready_.notify_one();
  }
}

void BatchStream::read_row(Slot& slot, int64_t row) const {
  const int64_t position = slot.rows.first + row;
  const auto input = std::span(slot.batch.inputs).subspan(row * input_bytes_, input_bytes_);
  const auto labels = std::span(slot.batch.labels).subspan(row * label_count_, label_count_);
  if (!seed_) return dataset_.read(position % dataset_.size(), input, labels);
  dataset_.read_augmented(sample_at(position, dataset_.size(), *seed_), {random_stream(*seed_, "augment"), position},
                          input, labels);
}

// A damaged sample's row becomes padding, so it costs no rank a turn, and every other sample stays in its micro-batch.
void BatchStream::close_gaps(Slot& slot) const {
  Batch& batch = slot.batch;
  batch.damaged.clear();
  int64_t kept = 0;
  for (int64_t row = 0; row < slot.rows.count; ++row) {
    try {
      if (slot.errors[row]) std::rethrow_exception(slot.errors[row]);
    } catch (const DamagedSample& damage) {
      batch.damaged.emplace_back(damage.what());
      continue;
    }
    if (kept < row) {
      std::copy_n(&batch.inputs[row * input_bytes_], input_bytes_, &batch.inputs[kept * input_bytes_]);
      std::copy_n(&batch.labels[row * label_count_], label_count_, &batch.labels[kept * label_count_]);
    }
    batch.positions[kept++] = slot.rows.first + row;
  }
  std::fill(batch.inputs.begin() + kept * input_bytes_, batch.inputs.end(), std::byte{});
  std::fill(batch.labels.begin() + kept * label_count_, batch.labels.end(), kNoLabel);
  std::fill(batch.positions.begin() + kept, batch.positions.end(), slot.rows.first);
  batch.real_rows = static_cast<std::int32_t>(kept);
}

}  // namespace lockstep
