#pragma once

#include "lockstep/cluster/cluster.h"
#include "lockstep/config/config.h"

/// Checks of the run folder that find problems before step 1, rather than at the first save.
namespace lockstep {

/// Collective. Refuses to start at step 0 if another host has checkpoints that rank 0 cannot see. That happens if the
/// run folder is on each host's local disk, and rank 0 has moved to another host.
void refuse_stranded_checkpoints(const Cluster& cluster, const Path& folder);

/// Collective. Warns of the hosts that do not see what rank 0 writes.
void check_visibility(const Cluster& cluster, const Path& folder);

/// Refuses a disk without room for one checkpoint, and warns if it has none for all that will be kept.
void check_free_space(const Path& folder, int64_t checkpoint_bytes, const CheckpointConfig& config, bool resumes);

/// Deletes the remains of a killed save, which may take up space that the next save needs. The caller must hold the
/// folder's lock.
void reclaim_space(const Path& folder);

}  // namespace lockstep
