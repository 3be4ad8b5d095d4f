#pragma once

#include <string>
#include <vector>

#include "lockstep/core/integer.h"

namespace lockstep {

/// A line of a memory plan.
struct MemoryItem {
  std::string name;
  int64_t bytes = 0;
};

inline int64_t total_bytes(const std::vector<MemoryItem>& items) {
  int64_t total = 0;
  for (const MemoryItem& item : items) total += item.bytes;
  return total;
}

}  // namespace lockstep
