#pragma once

#include <string>

#include "lockstep/core/integer.h"

namespace lockstep {

/// "1.46 GiB"
std::string format_bytes(int64_t bytes);
/// "25,557,032"
std::string format_count(int64_t count);
/// "42s", "3m05s", "2h10m"
std::string format_duration(double seconds);

}  // namespace lockstep
