#include "backend/cuda/module/staging.h"

#include <cstring>

namespace lockstep::cuda {

Staging::Staging(Queue& queue, int64_t buffer_bytes) : queue_(queue), buffer_bytes_(buffer_bytes) {
  for (Buffer& buffer : buffers_) buffer = {allocate_pinned(buffer_bytes), allocate_on_device(buffer_bytes), {}};
}

void Staging::upload(std::byte* destination, std::span<const std::byte> source) {
  for (std::size_t done = 0; done < source.size();) {
    const Room room = take_room(source.size() - done);
    std::memcpy(room.on_host, &source[done], room.bytes);
    check(cudaMemcpyAsync(room.on_device, room.on_host, room.bytes, cudaMemcpyHostToDevice, bus_.get()), "uploading");
    order_after(queue_.stream(), mark(bus_.get()));
    check(cudaMemcpyAsync(destination + done, room.on_device, room.bytes, cudaMemcpyDeviceToDevice, queue_.stream()),
          "uploading");
    done += room.bytes;
  }
}

void Staging::download(std::span<std::byte> destination, const std::byte* source) {
  for (std::size_t done = 0; done < destination.size();) {
    const Room room = take_room(destination.size() - done);
    check(cudaMemcpyAsync(room.on_host, source + done, room.bytes, cudaMemcpyDeviceToHost, queue_.stream()),
          "downloading");
    queue_.drain();
    std::memcpy(&destination[done], room.on_host, room.bytes);
    done += room.bytes;
  }
}

Staging::Room Staging::take_room(std::size_t bytes) {
  const int64_t taken = std::min(static_cast<int64_t>(bytes), buffer_bytes_);
  if (used_ + taken > buffer_bytes_) {
    buffers_[current_].emptied = mark(queue_.stream());
    current_ = 1 - current_;
    used_ = 0;
    if (buffers_[current_].emptied) queue_.wait(buffers_[current_].emptied);
  }
  const int64_t offset = std::exchange(used_, round_up(used_ + taken, kPackBytes));
  const Buffer& buffer = buffers_[current_];
  return {buffer.on_host.get() + offset, buffer.on_device.get() + offset, static_cast<std::size_t>(taken)};
}

}  // namespace lockstep::cuda
