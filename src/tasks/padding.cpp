#include "lockstep/tasks/padding.h"

#include "lockstep/core/log.h"

namespace lockstep {

double padding_share(const Task& task, int64_t micro_batch_size, int ranks) {
  const Dataset& samples = *task.data.train;
  const SampleLayout& layout = task.data.layout;
  const int64_t batch_size = task.config.train.batch_size;
  SortedOrder order(samples, layout, batch_size, task.config.train.seed);
  const BatchSplit split{batch_size, micro_batch_size, ranks, 0, false, pads_by_turn(task)};
  int64_t real = 0;
  int64_t computed = 0;
  for (int64_t index = 0, done = 0; done < order.window_size(); ++index) {
    const Rows alike = split.rows_padded_alike(0, index);
    if (alike.first < done) continue;
    int64_t longest = 0;
    for (; done < alike.first + alike.count; ++done) {
      real += samples.length(order.at(done));
      longest = std::max(longest, samples.length(order.at(done)));
    }
    const SampleLayout padded = layout.of_length_bucket(layout.length_bucket_for(longest));
    computed += round_up(alike.count, micro_batch_size) * padded.fields.front().type.shape.elements();
  }
  return 1 - static_cast<double>(real) / static_cast<double>(computed);
}

void log_padding(const Task& task, int64_t micro_batch_size, int ranks) {
  if (!task.data.layout.pads_tightly) return;
  log::info("{:.1f}% of the computed tokens are padding", 100 * padding_share(task, micro_batch_size, ranks));
}

int64_t largest_tight_micro_batch(const Task& task, int ranks, bool is_on_cpu) {
  constexpr double kMostPadding = 0.095;
  const int64_t share = ceil_div(task.config.train.batch_size, ranks);
  if (!pads_by_turn(task)) return share;
  // On a CPU, more tokens at once than these gain no speed, and only take memory.
  constexpr int64_t kEnoughTokensForCpu = 1024;
  const int64_t longest = task.data.layout.fields.front().type.shape.elements();
  int64_t size = is_on_cpu ? std::clamp<int64_t>(kEnoughTokensForCpu / longest, 1, share) : share;
  while (size > 1 && (share % size != 0 || padding_share(task, size, ranks) > kMostPadding)) --size;
  return size;
}

}  // namespace lockstep
