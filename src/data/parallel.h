#pragma once

#include <future>
#include <vector>

namespace lockstep {

/// Calls `work` on each item. Each thread takes a run of neighbours, so the first item that throws is the one reported.
template <class Item, class Work>
void for_each_in_parallel(std::vector<Item>& items, int threads, const Work& work) {
  std::vector<std::future<void>> runs;
  runs.reserve(threads);
  for (int thread = 0; thread < threads; ++thread) {
    runs.push_back(std::async(std::launch::async, [&, thread] {
      const std::size_t end = items.size() * (thread + 1) / threads;
      for (std::size_t index = items.size() * thread / threads; index < end; ++index) work(items[index]);
    }));
  }
  for (std::future<void>& run : runs) run.get();
}

}  // namespace lockstep
