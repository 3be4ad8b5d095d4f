#pragma once

#include <optional>

#include "lockstep/backend/cuda/target.h"

namespace lockstep::cuda {

/// A card's peaks by NVIDIA's data sheets, without sparsity.
struct Rates {
  double tensor_flops;  ///< With 16-bit factors and sums in f32.
  double f32_flops;
  double bytes_per_second;
};

/// Empty for a card that is not in the table, and for a part of one.
std::optional<Rates> rates_of(const Card& card);

}  // namespace lockstep::cuda
