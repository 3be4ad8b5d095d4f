#pragma once

#include <map>
#include <string>

#include "lockstep/cluster/cluster.h"

namespace lockstep::cli {

/// Collective. Refuses ranks that differ in their program or their command, and warns of one that is starved of cores.
void check_agreement(std::map<std::string, std::string> terms, const Cluster& cluster);

}  // namespace lockstep::cli
