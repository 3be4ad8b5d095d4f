#pragma once

#include "lockstep/replica/machine.h"
#include "lockstep/train/resume.h"

namespace lockstep {

/// On rank 0, before the run folder changes. Refuses a launch that does not match its checkpoint or could not save, and
/// warns of one that will not do what its config seems to say.
void check_launch(const Machine& machine, const Task& task, const JobPlan& plan, const StartingPoint& start);

}  // namespace lockstep
