#pragma once

#include "lockstep/tasks/task.h"

/// The work that training spends on padding, for data whose layout pads tightly.
namespace lockstep {

/// BatchSplit::pads_by_turn. A reproducible run's padding must not depend on the ranks.
inline bool pads_by_turn(const Task& task) { return task.data.layout.pads_tightly && !task.config.train.reproducible; }

/// The share of the computed tokens that are padding, over the first batches that are sorted together.
double padding_share(const Task& task, int64_t micro_batch_size, int ranks);
void log_padding(const Task& task, int64_t micro_batch_size, int ranks);

/// The largest micro-batch, among the divisors of a rank's share of the batch, that needs little padding. For other
/// data it is that share.
int64_t largest_tight_micro_batch(const Task& task, int ranks, bool is_on_cpu);

}  // namespace lockstep
