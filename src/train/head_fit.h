#pragma once

#include "lockstep/replica/replica.h"

namespace lockstep {

/// Collective. Fits a new head on the features that the pretrained layers give for the training images, so that its
/// first gradients do not wreck those layers (Kumar et al. 2022). Returns whether it has. See Replica::evaluate() for
/// `must_stop`.
bool fit_head(const Task& task, Replica& replica, const Cluster& cluster, const std::function<bool()>& must_stop);

}  // namespace lockstep
