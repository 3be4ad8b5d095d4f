#pragma once

#include "lockstep/plan/job_plan.h"

namespace lockstep {

/// What a program asks of a device, counted from its plan.
struct Work {
  struct Exchange {
    int64_t bytes;
    double flops_before;  ///< The work that must be done before the exchange can start.
  };

  /// Adds the work of running `more` this many times afterwards.
  void append(const Work& more, int64_t times = 1);

  int64_t launches = 0;
  double flops = 0;
  std::map<std::string, int64_t> bytes_by_op;
  std::map<std::string, double> seconds_by_op;  ///< Estimates. Empty unless the target knows its rates.
  int64_t product_bytes = 0;                    ///< The bytes moved by ops that have flops, which no fusion could save.
  std::vector<Exchange> exchanges;              ///< The collectives that neither shard nor gather a tensor.
  /// The sizes of the whole tensors that are all-gathered and reduce-scattered within the group that shares a copy.
  int64_t gathered_bytes = 0;
  int64_t scattered_bytes = 0;
  int64_t cross_replica_bytes = 0;  ///< What a rank all-reduces with the ranks that hold the same shares.
};

Work work_of(const Program& program, const Target& target);

/// Rank 0's work in a step, with the longest length bucket.
Work work_of_step(const JobPlan& plan, const Target& target, int64_t batch_size);

}  // namespace lockstep
