#pragma once

#include <cstddef>

namespace gpusim {

/// The calling thread's device, as the host numbers it: CUDA_VISIBLE_DEVICES does not change this number.
int current_card();

std::size_t card_memory_bytes();

}  // namespace gpusim
