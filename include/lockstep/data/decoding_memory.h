#pragma once

#include <condition_variable>
#include <mutex>

#include "lockstep/core/integer.h"

namespace lockstep {

/// Limits the memory that threads use to decode photos. All threads decode small photos at once, and wait for each
/// other with large ones.
class DecodingMemory {
 public:
  /// Registers a photo's sizes, so that bound() covers it.
  void expect(int64_t file_bytes, int64_t decoding_bytes);
  /// The most memory that `threads` threads need for the photos expected or decoded so far.
  int64_t bound(int64_t threads) const;

  /// Waits until there is memory to decode a photo, and reserves that memory until it is destroyed.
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
  /// The budget that all threads share. A photo that needs more is decoded alone.
  static constexpr int64_t kSharedBytes = 512 * kMebibyte;

  mutable std::mutex mutex_;
  std::condition_variable released_;
  int64_t in_use_ = 0;
  int64_t largest_file_ = 0;
  int64_t largest_decoding_ = 16 * kMebibyte;  // Enough for 2.5 million pixels.
};

}  // namespace lockstep
