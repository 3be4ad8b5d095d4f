#pragma once

#include "cli/arguments.h"

namespace lockstep::cli {

/// Collective. Refuses ranks that differ in their program or their command, and warns of one that is starved of cores.
void check_agreement(const Arguments& arguments, const Cluster& cluster);

}  // namespace lockstep::cli
