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

/// Appends a batch file of CIFAR-10 or CIFAR-100, as `classes` says. Refuses a file that is truncated or belongs to the
/// other data set. The message has no file name.
void add_cifar_batch(std::string_view file, CifarEdition edition, int classes, CifarImages& images);

/// Reads the class names from batches.meta.txt or its equivalent. Refuses a bad file as add_cifar_batch() does.
std::vector<std::string> read_cifar_names(std::string_view file, CifarEdition edition, int classes);

}  // namespace lockstep
