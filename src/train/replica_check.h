#pragma once

#include "lockstep/replica/replica.h"

namespace lockstep {

/// Collective. Fails unless the weights are finite, and the same on all ranks that hold them.
void check_replicas(Replica& replica, const Cluster& cluster, int64_t step);

}  // namespace lockstep
