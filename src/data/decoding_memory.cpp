#include "lockstep/data/decoding_memory.h"

#include <algorithm>

namespace lockstep {

void DecodingMemory::expect(int64_t file_bytes, int64_t decoding_bytes) {
  const std::lock_guard lock(mutex_);
  largest_file_ = std::max(largest_file_, file_bytes);
  largest_decoding_ = std::max(largest_decoding_, decoding_bytes);
}

int64_t DecodingMemory::bound(int64_t threads) const {
  // malloc keeps up to this much freed memory for each thread.
  constexpr int64_t kKeptForAThread = 64 * kMebibyte;
  const std::lock_guard lock(mutex_);
  const int64_t in_turns = std::max(kSharedBytes, largest_decoding_) + threads * kKeptForAThread;
  return threads * largest_file_ + std::min(threads * largest_decoding_, in_turns);
}

DecodingMemory::Room::Room(DecodingMemory& memory, int64_t file_bytes, int64_t decoding_bytes)
    : memory_(memory), bytes_(decoding_bytes) {
  memory.expect(file_bytes, decoding_bytes);
  std::unique_lock lock(memory.mutex_);
  memory.released_.wait(lock, [&] { return memory.in_use_ == 0 || memory.in_use_ + bytes_ <= kSharedBytes; });
  memory.in_use_ += bytes_;
}

DecodingMemory::Room::~Room() {
  const std::lock_guard lock(memory_.mutex_);
  memory_.in_use_ -= bytes_;
  memory_.released_.notify_all();
}

}  // namespace lockstep
