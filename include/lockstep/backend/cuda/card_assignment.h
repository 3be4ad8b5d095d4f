#pragma once

#include <vector>

#include "lockstep/backend/cuda/target.h"
#include "lockstep/cluster/cluster.h"

/// Which rank takes which card. `cards` are those that this rank sees.
namespace lockstep::cuda {

/// This rank's index into `cards`, from its rank on the host. A launcher may show each rank only its own card, as
/// number 0.
int card_of_rank(const std::vector<Card>& cards, const Cluster& cluster);

/// Collective. NCCL tells ranks apart by host and card, and NCCL_HOSTID stands in for the host.
void refuse_shared_cards(const std::vector<Card>& cards, const Cluster& cluster);

/// Collective. Warns of cards that no rank takes, and of those that Slurm hides from the ranks beside theirs.
void warn_of_idle_and_hidden_cards(const std::vector<Card>& cards, const Cluster& cluster);

}  // namespace lockstep::cuda
