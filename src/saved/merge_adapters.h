#pragma once

#include <span>

namespace lockstep {

/// weight [rows, in] += scale * b [rows, rank] * a [rank, in]
void add_low_rank_product(std::span<float> weight, std::span<const float> b, std::span<const float> a, int rank,
                          float scale);

/// Replaces each value with the one that a layer in NF4 computes with.
void round_to_nf4(std::span<float> values);

}  // namespace lockstep
