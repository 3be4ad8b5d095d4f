#pragma once

#include "lockstep/cluster/cluster.h"
#include "lockstep/config/config.h"

/// What can be found out about the run folder before step 1, rather than at the first save.
namespace lockstep {

/// Collective, for a run that is about to start at step 0. With a folder on each host's own disk, the checkpoints stay
/// behind when another host comes first.
void refuse_stranded_checkpoints(const Cluster& cluster, const Path& folder);

/// Collective. Warns of the hosts that do not see what rank 0 writes.
void check_visibility(const Cluster& cluster, const Path& folder);

/// Refuses a disk without room for one checkpoint, and warns if it has none for all that will be kept.
void check_free_space(const Path& folder, int64_t checkpoint_bytes, const CheckpointConfig& config, bool resumes);

/// Deletes what a killed save has left, which may take up the very room that the next one needs. Hold the folder's
/// lock.
void reclaim_space(const Path& folder);

}  // namespace lockstep
