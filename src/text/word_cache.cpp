#include "text/word_cache.h"

#include <atomic>

namespace lockstep::text {

WordCache::WordCache() {
  static std::atomic<std::uint64_t> last_serial;
  serial_ = ++last_serial;
}

WordCache::Entry& WordCache::entry_for(std::string_view word) {
  constexpr std::size_t kEntries = 1U << 15U;
  thread_local std::vector<Entry> table(kEntries);
  return table[std::hash<std::string_view>{}(word) % kEntries];
}

}  // namespace lockstep::text
