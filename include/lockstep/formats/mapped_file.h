#pragma once

#include <functional>
#include <memory>

#include "lockstep/formats/file.h"

namespace lockstep {

/// A file in the address space. It needs no descriptor, so a process can have tens of thousands.
class MappedFile {
 public:
  explicit MappedFile(const File& file);

  int64_t size() const { return size_; }
  /// Lets go of the pages afterwards, so that the process does not grow with what it has read. Any thread may call it.
  void read(int64_t offset, std::span<std::byte> destination) const;

 private:
  int64_t size_;
  std::unique_ptr<std::byte, std::function<void(std::byte*)>> bytes_;
};

}  // namespace lockstep
