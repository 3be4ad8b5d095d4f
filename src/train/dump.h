#pragma once

#include <map>
#include <string>
#include <vector>

#include "lockstep/train/replica.h"

/// The activations and gradients of --dump. Its globs are matched as those of model.freeze are.
namespace lockstep {

/// Under the name that it has in the file, the last output of each layer that the globs choose.
std::map<std::string, Value> activations_to_dump(const Graph& forward, const std::vector<std::string>& globs);

/// The name in the file of the gradient with respect to such an output.
std::string name_of_activation_gradient(const std::string& activation);

/// Refuses a glob that chooses nothing, and a job whose gradients no rank has whole.
void check_dump(const JobPlan& plan, const Config& config);

/// Collective. Takes a step, and has rank 0 write what the plan's globs choose. The activations are those of its last
/// micro-batch. The gradients are those of the step's mean loss, before clipping.
void step_and_dump(Replica& replica, double learning_rate, const Cluster& cluster, const Path& file);

}  // namespace lockstep
