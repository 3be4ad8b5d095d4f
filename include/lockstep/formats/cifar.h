#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "lockstep/core/integer.h"

namespace lockstep {

constexpr int64_t kCifarSide = 32;

struct CifarImages {
  std::vector<std::uint8_t> pixels;  ///< [N, 32, 32, 3]
  std::vector<std::uint8_t> labels;
};

/// Joins files of CIFAR's binary version, for 10 or 100 `classes`. Refuses by name one that is cut short or is of the
/// other kind, and more than `memory_limit`.
CifarImages read_cifar(const std::vector<std::filesystem::path>& paths, int classes, int64_t memory_limit);

}  // namespace lockstep
