#pragma once

#include <map>
#include <string>
#include <vector>

#include "lockstep/replica/replica.h"

/// The activations and gradients of --dump. Its globs are matched as those of model.freeze are.
namespace lockstep {

/// Refuses a glob that matches nothing, and a sharded job, in which no rank has the whole gradients.
void check_dump(const JobPlan& plan);

/// Collective. Takes a step, and has rank 0 write what the plan's globs choose. The activations are those of its last
/// micro-batch. The gradients are those of the step's mean loss, before clipping.
void step_and_dump(Replica& replica, double learning_rate, const Cluster& cluster, const Path& file);

}  // namespace lockstep
