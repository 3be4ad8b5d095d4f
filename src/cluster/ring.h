#pragma once

#include <mpi.h>

#include <span>

#include "lockstep/core/rank_group.h"

namespace lockstep {

/// Waits for a request by polling it with short sleeps. MPI_Wait only yields, so it rarely gets a core while the
/// backward pass keeps them busy, and the network sits idle. A thread that wakes from sleep does get a core.
void wait_in_naps(MPI_Request& request);

/// Collectives within a group of ranks, in which each rank sends only to the next. So a host's link carries each share
/// once, and no buffer is larger than one message. T is float or BFloat16; gather_shares() also takes bytes.
class Ring {
 public:
  Ring(RankGroup group, int rank, bool across_hosts);

  /// The values are cut into one share for each rank, of which the last may be short.
  template <class T>
  void sum_own_share(std::span<T> values) const;
  template <class T>
  void gather_shares(std::span<T> values) const;

 private:
  /// Calls pass(sent, received) for each message of each turn. In the first turn, a rank sends the share that lies
  /// `lag` before its own.
  template <class T, class Pass>
  void circulate(std::span<T> values, int lag, const Pass& pass) const;
  void exchange(std::span<const std::byte> sent, std::span<std::byte> received) const;

  int size_;
  int index_;
  int next_;
  int previous_;
  bool across_hosts_;
};

}  // namespace lockstep
