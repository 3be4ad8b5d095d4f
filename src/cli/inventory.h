#pragma once

#include <string>

#include "cli/options.h"
#include "lockstep/cluster/cluster.h"

namespace lockstep::cli {

/// Collective. For each host: the libraries, the cards, the ranks' cores, and what does not match.
std::string describe_hosts(const ComputeOptions& compute, const Cluster& cluster);

}  // namespace lockstep::cli
