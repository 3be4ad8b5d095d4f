#pragma once

#include "gpusim/cudnn/descriptor.h"

/// From a graph, through heuristics, engines and their configurations, to a plan that runs.
namespace gpusim::cudnn {

/// Checks the descriptor, adds the attributes that the library answers with, and freezes it.
void finalize(Descriptor& descriptor);

/// Checks the addresses in the variant pack and reads its scalars now, and computes when the stream gets there.
void enqueue_plan(cudaStream_t stream, const Descriptor& plan, const Descriptor& variant_pack);

}  // namespace gpusim::cudnn
