#pragma once

namespace lockstep {

/// The ranks that take part in a collective: `size` of them, `stride` apart. Every rank is in exactly one such group.
struct RankGroup {
  int size = 0;  ///< 0 stands for all ranks of the job.
  int stride = 1;

  /// This group in a job of `ranks` ranks, with its size spelled out.
  RankGroup among(int ranks) const { return size == 0 || size == ranks ? RankGroup{ranks, 1} : *this; }
  /// A rank's index in its group. This and member() need a size that is spelled out.
  int index_of(int rank) const { return rank / stride % size; }
  /// The rank that has this index in the group of `rank`.
  int member(int index, int rank) const { return rank + (index - index_of(rank)) * stride; }

  bool operator==(const RankGroup&) const = default;
};

}  // namespace lockstep
