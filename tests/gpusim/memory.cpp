#include "gpusim/memory.h"

#include <fmt/core.h>
#include <sanitizer/asan_interface.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <memory>

#include "gpusim/cards.h"
#include "gpusim/device.h"
#include "gpusim/errors.h"
#include "gpusim/scheduler.h"
#include "gpusim/streams.h"

namespace gpusim {
namespace {

/// Not more, because changing the protection of memory takes time for each page that has been touched.
constexpr std::size_t kNanBytes = 256 << 10;

std::size_t round_up(std::size_t value, std::size_t unit) { return (value + unit - 1) / unit * unit; }

/// Starts with NaN, is aligned to the 256 bytes that CUDA promises, and ends as close to a faulting page as that
/// allows.
class Allocation {
 public:
  explicit Allocation(std::size_t bytes)
      : bytes_(bytes),
        usable_bytes_(round_up(bytes, page_bytes())),
        mapping_(
            static_cast<std::byte*>(mmap(nullptr, mapped_bytes(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))) {
    if (mapping_ == MAP_FAILED) fault(fmt::format("the host cannot map {} bytes", bytes));
    madvise(usable(), usable_bytes_, MADV_HUGEPAGE);  // Fewer pages to protect.
    protect(PROT_READ | PROT_WRITE);
    std::memset(data(), 0xFF, std::min(bytes_, kNanBytes));
    ASAN_POISON_MEMORY_REGION(usable(), usable_bytes_);
    ASAN_UNPOISON_MEMORY_REGION(data(), bytes_);
  }
  ~Allocation() {
    ASAN_UNPOISON_MEMORY_REGION(usable(), usable_bytes_);
    munmap(mapping_, mapped_bytes());
  }
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;

  std::byte* data() const { return usable() + usable_bytes_ - round_up(bytes_, 256); }
  std::size_t bytes() const { return bytes_; }
  void protect(int protection) const { mprotect(usable(), usable_bytes_, protection); }

 private:
  static std::size_t page_bytes() { return getpagesize(); }
  std::byte* usable() const { return mapping_ + page_bytes(); }
  std::size_t mapped_bytes() const { return usable_bytes_ + 2 * page_bytes(); }

  std::size_t bytes_;
  std::size_t usable_bytes_;
  std::byte* mapping_;
};

class Pool {
 public:
  void* allocate(std::size_t bytes, int protection) {
    auto allocation = std::make_unique<Allocation>(bytes);
    allocation->protect(protection);
    std::byte* data = allocation->data();
    allocations_[data] = std::move(allocation);
    return data;
  }

  cudaError_t free(const char* call, void* data) {
    if (const cudaError_t error = check_not_capturing(call)) return error;
    if (data == nullptr) return cudaSuccess;
    finish_all_tasks();
    if (allocations_.erase(static_cast<std::byte*>(data)) == 1) return cudaSuccess;
    return refuse(cudaErrorInvalidValue, fmt::format("{} of {}, which is no such allocation", call, data));
  }

  bool holds(const void* begin, std::size_t bytes) const {
    const auto* first = static_cast<const std::byte*>(begin);
    const auto next = allocations_.upper_bound(first);
    if (next == allocations_.begin()) return false;
    const Allocation& allocation = *std::prev(next)->second;
    return bytes <= allocation.bytes() && first <= allocation.data() + (allocation.bytes() - bytes);
  }

  std::size_t used_bytes() const {
    std::size_t bytes = 0;
    for (const auto& [data, allocation] : allocations_) bytes += allocation->bytes();
    return bytes;
  }

  void protect(int protection) const {
    for (const auto& [data, allocation] : allocations_) allocation->protect(protection);
  }

 private:
  std::map<const std::byte*, std::unique_ptr<Allocation>> allocations_;
};

Pool device_pool;
Pool pinned_pool;

std::size_t free_bytes() { return card_memory_bytes() - device_pool.used_bytes(); }

}  // namespace

DeviceAccess::DeviceAccess() { device_pool.protect(PROT_READ | PROT_WRITE); }

DeviceAccess::~DeviceAccess() { device_pool.protect(PROT_NONE); }

bool is_device_range(const void* begin, std::size_t bytes) { return device_pool.holds(begin, bytes); }

}  // namespace gpusim

using namespace gpusim;

cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  *free = free_bytes();
  *total = card_memory_bytes();
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** data, std::size_t bytes) {
  if (const cudaError_t error = check_not_capturing("cudaMalloc")) return error;
  if (bytes > free_bytes()) return refuse(cudaErrorMemoryAllocation, "");
  *data = bytes > 0 ? device_pool.allocate(bytes, PROT_NONE) : nullptr;
  return cudaSuccess;
}

cudaError_t cudaMallocHost(void** data, std::size_t bytes) {
  if (const cudaError_t error = check_not_capturing("cudaMallocHost")) return error;
  *data = bytes > 0 ? pinned_pool.allocate(bytes, PROT_READ | PROT_WRITE) : nullptr;
  return cudaSuccess;
}

cudaError_t cudaFree(void* data) { return device_pool.free("cudaFree", data); }

cudaError_t cudaFreeHost(void* data) { return pinned_pool.free("cudaFreeHost", data); }

cudaError_t cudaMemsetAsync(void* data, int value, std::size_t bytes, cudaStream_t stream) {
  if (bytes == 0) return cudaSuccess;
  if (!is_device_range(data, bytes)) return refuse(cudaErrorInvalidValue, "cudaMemsetAsync outside device memory");
  enqueue(stream, "cudaMemsetAsync", [=] { std::memset(data, value, bytes); });
  return cudaSuccess;
}

/// Stricter than CUDA, which takes pageable memory too, but then makes the host wait.
cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
  if (bytes == 0) return cudaSuccess;
  const auto lies_in = [&](const void* data, bool on_device) {
    if (kind == cudaMemcpyDefault) return device_pool.holds(data, bytes) || pinned_pool.holds(data, bytes);
    return (on_device ? device_pool : pinned_pool).holds(data, bytes);
  };
  if (!lies_in(to, kind == cudaMemcpyHostToDevice || kind == cudaMemcpyDeviceToDevice) ||
      !lies_in(from, kind == cudaMemcpyDeviceToHost || kind == cudaMemcpyDeviceToDevice)) {
    return refuse(cudaErrorInvalidValue, "cudaMemcpyAsync outside the device or pinned memory that its kind names");
  }
  enqueue(stream, "cudaMemcpyAsync", [=] { std::memcpy(to, from, bytes); });
  return cudaSuccess;
}
