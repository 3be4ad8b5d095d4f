#include "cluster/ring.h"

#include <algorithm>
#include <array>
#include <thread>
#include <vector>

#include "lockstep/core/activity.h"
#include "lockstep/core/bfloat16.h"

namespace lockstep {
namespace {

/// Small enough that a received message is still in the cache when it is added, where the ranks share a host.
constexpr int64_t kRingMessageBytes = kMebibyte;
/// Across hosts, a message must take much longer than a nap.
constexpr int64_t kNetworkMessageBytes = 8 * kMebibyte;

void add_to(float& total, float term) { total += term; }
void add_to(BFloat16& total, BFloat16 term) { total = to_bfloat16(to_float(total) + to_float(term)); }

}  // namespace

void wait_in_naps(MPI_Request& request) {
  for (int done = 0; MPI_Test(&request, &done, MPI_STATUS_IGNORE), done == 0;) {
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
}

Ring::Ring(RankGroup group, int rank, bool across_hosts)
    : size_(group.size),
      index_(group.index_of(rank)),
      next_(group.member((index_ + 1) % size_, rank)),
      previous_(group.member((index_ + size_ - 1) % size_, rank)),
      across_hosts_(across_hosts) {}

// A share's running sum starts at the rank after its owner, and so reaches the owner last.
template <class T>
void Ring::sum_own_share(std::span<T> values) const {
  thread_local std::vector<T> buffer;
  circulate(values, /*lag=*/1, [&](std::span<T> sent, std::span<T> totals) {
    if (buffer.size() < totals.size()) buffer.resize(totals.size());
    const std::span terms = std::span(buffer).first(totals.size());
    exchange(std::as_bytes(sent), std::as_writable_bytes(terms));
    for (std::size_t at = 0; at < terms.size(); ++at) add_to(totals[at], terms[at]);
  });
}

template <class T>
void Ring::gather_shares(std::span<T> values) const {
  circulate(values, /*lag=*/0, [&](std::span<T> sent, std::span<T> received) {
    exchange(std::as_bytes(sent), std::as_writable_bytes(received));
  });
}

template <class T, class Pass>
void Ring::circulate(std::span<T> values, int lag, const Pass& pass) const {
  const int64_t all = std::ssize(values);
  const int64_t length = ceil_div(all, size_);
  const int64_t most = (across_hosts_ ? kNetworkMessageBytes : kRingMessageBytes) / static_cast<int64_t>(sizeof(T));
  for (int turn = 0; turn < size_ - 1; ++turn) {
    for (int64_t first = 0; first < length; first += most) {
      const auto message_of = [&](int behind) {
        const int64_t start = (index_ + 2 * size_ - behind) % size_ * length;
        const int64_t begin = std::min(all, start + first);
        return values.subspan(begin, std::min(all, start + std::min(length, first + most)) - begin);
      };
      pass(message_of(lag + turn), message_of(lag + turn + 1));
    }
  }
}

void Ring::exchange(std::span<const std::byte> sent, std::span<std::byte> received) const {
  constexpr std::size_t kBytesWorthANap = 256 * 1024;
  const activity::Waiting waiting;
  std::array<MPI_Request, 2> requests{};
  MPI_Irecv(received.data(), static_cast<int>(received.size()), MPI_BYTE, previous_, 0, MPI_COMM_WORLD, &requests[0]);
  MPI_Isend(sent.data(), static_cast<int>(sent.size()), MPI_BYTE, next_, 0, MPI_COMM_WORLD, &requests[1]);
  if (across_hosts_ && received.size() >= kBytesWorthANap) std::ranges::for_each(requests, wait_in_naps);
  MPI_Waitall(requests.size(), requests.data(), MPI_STATUSES_IGNORE);
  activity::pulse();
}

template void Ring::sum_own_share(std::span<float>) const;
template void Ring::sum_own_share(std::span<BFloat16>) const;
template void Ring::gather_shares(std::span<float>) const;
template void Ring::gather_shares(std::span<BFloat16>) const;
template void Ring::gather_shares(std::span<std::byte>) const;

}  // namespace lockstep
