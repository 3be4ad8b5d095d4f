#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "lockstep/core/integer.h"

namespace lockstep {

constexpr int64_t kCifarSide = 32;

struct CifarImages {
  std::vector<std::uint8_t> pixels;  ///< [N, 32, 32, 3]
  std::vector<std::uint8_t> labels;
};

enum class CifarEdition : std::uint8_t { kBinary, kPython };

/// Appends a batch of a set with 10 or 100 `classes`. Refuses, with the cause but no file name, one that is cut short
/// or is of the other set.
void add_cifar_batch(std::string_view file, CifarEdition edition, int classes, CifarImages& images);

/// From batches.meta.txt and its like. Refuses likewise.
std::vector<std::string> read_cifar_names(std::string_view file, CifarEdition edition, int classes);

}  // namespace lockstep
