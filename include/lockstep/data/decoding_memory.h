#pragma once

#include <condition_variable>
#include <mutex>

#include "lockstep/core/integer.h"

namespace lockstep {

/// Bounds the memory in which threads decode photos. Small ones are decoded by all threads at once, and large ones take
/// turns.
class DecodingMemory {
 public:
  /// Tells of a photo, so that the bound covers it.
  void expect(int64_t file_bytes, int64_t decoding_bytes);
  /// For so many threads, on the photos that have been expected or decoded so far.
  int64_t bound(int64_t threads) const;

  /// Waits until there is room to decode a photo, and holds that room while it exists.
  class Room {
   public:
    Room(DecodingMemory& memory, int64_t file_bytes, int64_t decoding_bytes);
    ~Room();
    Room(const Room&) = delete;
    Room& operator=(const Room&) = delete;

   private:
    DecodingMemory& memory_;
    int64_t bytes_;
  };

 private:
  /// A photo that needs more is decoded alone.
  static constexpr int64_t kSharedBytes = 512 * kMebibyte;

  mutable std::mutex mutex_;
  std::condition_variable released_;
  int64_t in_use_ = 0;
  int64_t largest_file_ = 0;
  int64_t largest_decoding_ = 16 * kMebibyte;  // Enough for 2.5 million pixels.
};

}  // namespace lockstep
