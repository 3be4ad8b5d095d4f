#pragma once

#include <string>

#include "lockstep/core/integer.h"

/// Formatting of numbers and names for messages.
namespace lockstep {

/// "1.46 GiB"
std::string format_bytes(int64_t bytes);
/// "25,557,032"
std::string format_count(int64_t count);
/// "1 rank", "2 ranks"
std::string count_of(int64_t count, const std::string& noun);
/// "42s", "3m05s", "2h10m"
std::string format_duration(double seconds);
/// Converts only the ASCII letters.
std::string in_lower_case(std::string name);
/// Quotes a path for a shell command. A leading '-' gets "./" in front, so that it is not taken for an option.
std::string shell_word(const std::string& path);

}  // namespace lockstep
