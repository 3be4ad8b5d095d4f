#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "lockstep/core/shape.h"

namespace lockstep {

struct IdxArray {
  Shape shape;
  std::vector<std::uint8_t> values;
};

/// Reads an array of unsigned bytes in MNIST's idx format, gzipped or not. Refuses one larger than `memory_limit`.
IdxArray read_idx(const std::filesystem::path& path, int64_t memory_limit);

}  // namespace lockstep
