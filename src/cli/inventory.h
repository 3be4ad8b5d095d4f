#pragma once

#include <string>

#include "cli/arguments.h"

namespace lockstep::cli {

/// Collective. For each host: the libraries, the cards, the ranks' cores, and what does not match.
std::string describe_hosts(const Arguments& arguments, const Cluster& cluster);

}  // namespace lockstep::cli
