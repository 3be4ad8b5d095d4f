#pragma once

#include "lockstep/train/job_plan.h"

namespace lockstep {

/// What a program asks of a device, counted from its plan.
struct Work {
  struct Exchange {
    int64_t bytes;
    double flops_before;  ///< Those that are done before it can start.
  };

  /// As if `more` ran `times` times after this.
  void append(const Work& more, int64_t times = 1);

  int64_t launches = 0;
  double flops = 0;
  std::map<std::string, int64_t> bytes_by_op;
  int64_t product_bytes = 0;  ///< Those of the ops that have flops, which no fusion could save.
  std::vector<Exchange> exchanges;
};

Work work_of(const Program& program, const Target& target);

/// Of rank 0, in the longest bucket.
Work work_of_step(const JobPlan& plan, const Target& target, int64_t batch_size);

}  // namespace lockstep
