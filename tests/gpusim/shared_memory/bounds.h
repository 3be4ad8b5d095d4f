#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

/// A __shared__ variable is compiled as thread_local, and kernels have no other such variables. The linker lays them
/// out in the order of their files, so those of kernels linked between begin.cpp and end.cpp lie between these two.
namespace gpusim {

extern thread_local std::byte shared_memory_begin;
extern thread_local std::byte shared_memory_end;

inline void fill_shared_memory_with_nan() {
  const auto begin = reinterpret_cast<std::uintptr_t>(&shared_memory_begin);
  const auto end = reinterpret_cast<std::uintptr_t>(&shared_memory_end);
  std::byte* volatile first = &shared_memory_begin;  // Hides from the compiler that this points to a single byte.
  std::memset(first, 0xFF, end - begin);
}

}  // namespace gpusim
