#include "lockstep/data/batch_stream.h"

#include <algorithm>
#include <numeric>

#include "lockstep/core/activity.h"

namespace lockstep {

BatchStream::BatchStream(const Dataset& dataset, const SampleLayout& layout, const Deal& deal, int64_t start,
                         std::optional<std::uint64_t> shuffle_seed, int threads)
    : dataset_(dataset), layout_(layout), deal_(deal), start_(start), shuffle_seed_(shuffle_seed), threads_(threads) {
  for (Batch& batch : batches_) {
    batch.inputs.resize(deal.micro_batch_size * layout.input.bytes());
    batch.labels.resize(deal.micro_batch_size * layout.labels.elements());
    batch.positions.resize(deal.micro_batch_size);
  }
  read_ahead();
}

const Batch& BatchStream::next() {
  const activity::Phase phase("reading data");
  reading_.get();
  const Batch& ready = batches_[index_++ % 2];
  read_ahead();
  return ready;
}

int64_t BatchStream::memory_bytes(const SampleLayout& layout, int64_t micro_batch_size) {
  return 2 * micro_batch_size * (layout.input.bytes() + i32(layout.labels).bytes() + size_of(DType::kI64));
}

void BatchStream::read_ahead() {
  reading_ =
      std::async(std::launch::async, [this, index = index_] { fill(batches_[index % 2], deal_.rows(start_, index)); });
}

void BatchStream::fill(Batch& batch, Rows rows) const {
  constexpr int64_t kBytesWorthAThread = kMebibyte / 4;
  const int64_t real_bytes = rows.count * layout_.input.bytes();
  const int64_t shares = std::clamp<int64_t>(real_bytes / kBytesWorthAThread, 1, threads_);
  const auto read_share = [&](int64_t share) {
    read_samples(batch, rows, rows.count * share / shares, rows.count * (share + 1) / shares);
  };
  std::vector<std::future<void>> others;
  for (int64_t share = 1; share < shares; ++share) others.push_back(std::async(std::launch::async, read_share, share));
  read_share(0);
  for (std::future<void>& other : others) other.get();

  std::fill(batch.inputs.begin() + real_bytes, batch.inputs.end(), std::byte{});
  std::fill(batch.labels.begin() + rows.count * layout_.labels.elements(), batch.labels.end(), kNoLabel);
  std::iota(batch.positions.begin(), batch.positions.end(), rows.first);
  batch.real_rows = static_cast<std::int32_t>(rows.count);
}

void BatchStream::read_samples(Batch& batch, Rows rows, int64_t begin, int64_t end) const {
  const int64_t input_bytes = layout_.input.bytes();
  const int64_t label_count = layout_.labels.elements();
  for (int64_t row = begin; row < end; ++row) {
    const int64_t position = rows.first + row;
    const int64_t sample =
        shuffle_seed_ ? sample_at(position, dataset_.size(), *shuffle_seed_) : position % dataset_.size();
    dataset_.read(sample, std::span(batch.inputs).subspan(row * input_bytes, input_bytes),
                  std::span(batch.labels).subspan(row * label_count, label_count));
    activity::pulse();
  }
}

}  // namespace lockstep
