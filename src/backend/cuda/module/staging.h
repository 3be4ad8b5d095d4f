#pragma once

#include <array>
#include <span>

#include "backend/cuda/module/queue.h"

namespace lockstep::cuda {

/// Copies between the host's ordinary memory and the device, through two pinned buffers. The host fills one while the
/// device empties the other, and waits only if it is a whole buffer ahead.
class Staging {
 public:
  Staging(Queue& queue, int64_t buffer_bytes);

  int64_t buffer_bytes() const { return buffer_bytes_; }

  void upload(std::byte* destination, std::span<const std::byte> source);
  void download(std::span<std::byte> destination, const std::byte* source);

 private:
  /// A batch crosses the bus into `on_device` while the step before it still runs. Its last hop, to where the programs
  /// read it, has to wait for that step, but is fifty times as fast.
  struct Buffer {
    PinnedBytes on_host;
    DeviceBytes on_device;
    Event emptied;
  };

  struct Room {
    std::byte* on_host;
    std::byte* on_device;
    std::size_t bytes;
  };

  /// Makes room for all of `bytes`, or for as many as a buffer holds.
  Room take_room(std::size_t bytes);

  Queue& queue_;
  int64_t buffer_bytes_;
  Stream bus_ = make_stream();
  std::array<Buffer, 2> buffers_;
  int current_ = 0;
  int64_t used_ = 0;  // The bytes in use in the current buffer.
};

}  // namespace lockstep::cuda
