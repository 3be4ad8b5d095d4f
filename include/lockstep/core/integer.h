#pragma once

#include <cstdint>

#include "lockstep/core/portable.h"

namespace lockstep {

using std::int64_t;

constexpr int64_t kMebibyte = int64_t{1} << 20;

KERNEL_FN constexpr int64_t ceil_div(int64_t value, int64_t divisor) { return (value + divisor - 1) / divisor; }

KERNEL_FN constexpr int64_t round_up(int64_t value, int64_t multiple) { return ceil_div(value, multiple) * multiple; }

}  // namespace lockstep
