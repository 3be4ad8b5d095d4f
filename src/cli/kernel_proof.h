#pragma once

#include "lockstep/backend/cuda/target.h"
#include "lockstep/cluster/cluster.h"

namespace lockstep::cli {

/// Collective. Runs the self-test's cases for those of a job's kernels that have not yet passed them with this build,
/// this kind of card and these libraries. Refuses the job, naming the kernel, if one is wrong.
void prove_kernels(const Graphs& graphs, const cuda::Options& options, const Cluster& cluster);

}  // namespace lockstep::cli
