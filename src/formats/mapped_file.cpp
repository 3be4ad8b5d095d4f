#include "lockstep/formats/mapped_file.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "lockstep/core/activity.h"
#include "lockstep/core/error.h"

namespace lockstep {

MappedFile::MappedFile(const File& file) : size_(file.size()) {
  if (size_ == 0) return;
  void* start = mmap(nullptr, size_, PROT_READ, MAP_SHARED, file.descriptor(), 0);
  if (start == MAP_FAILED) {
    refuse("cannot map {} into memory: {}; it must be a plain file, within what `ulimit -v` allows",
           file.path().string(), std::strerror(errno));
  }
  bytes_ = {static_cast<std::byte*>(start), [size = size_](std::byte* bytes) { munmap(bytes, size); }};
  madvise(start, size_, MADV_RANDOM);
}

void MappedFile::read(int64_t offset, std::span<std::byte> destination) const {
  if (destination.empty()) return;
  // The kernel maps the neighbours of a page too, but none beyond its page table.
  constexpr int64_t kPageTableBytes = 2 * kMebibyte;
  constexpr int64_t kLargestPage = 64 * 1024;
  const auto advise = [&](int64_t margin, int advice) {
    const int64_t first = std::max<int64_t>(0, offset - margin) / kLargestPage * kLargestPage;
    madvise(bytes_.get() + first, std::min(size_, offset + std::ssize(destination) + margin) - first, advice);
  };
  advise(0, MADV_WILLNEED);  // One request to the disk, not one for each page.
  std::memcpy(destination.data(), bytes_.get() + offset, destination.size());
  advise(kPageTableBytes, MADV_DONTNEED);
  activity::pulse();
}

}  // namespace lockstep
