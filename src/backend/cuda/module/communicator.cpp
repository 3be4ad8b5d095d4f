#include "backend/cuda/module/communicator.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <future>
#include <thread>
#include <utility>

#include "lockstep/core/deadline.h"
#include "lockstep/core/error.h"

namespace lockstep::cuda {
namespace {

void check_nccl(ncclResult_t result, const char* action) {
  if (result == ncclSuccess) return;
  device_abandoned = true;
  fail("NCCL failed while {}: {}. {} NCCL_DEBUG=WARN says more, and NCCL_SOCKET_IFNAME chooses the network", action,
       ncclGetErrorString(result), ncclGetLastError(nullptr));
}

}  // namespace

Communicator::Communicator(std::shared_ptr<const Ranks> ranks, double timeout_seconds)
    : ranks_(std::move(ranks)), timeout_seconds_(timeout_seconds) {
  if (!has_peers()) return;
  ncclUniqueId id{};
  ranks_->together([&] {
    stream_ = make_stream(/*urgent=*/true);
    held_up_ = allocate_pinned(1);
    *held_up_ = std::byte{0};
    held_up_on_device_ = allocate_on_device(1);
    if (ranks_->rank() == 0) check_nccl(ncclGetUniqueId(&id), "starting");
  });
  std::memcpy(&id, ranks_->broadcast(std::string(id.internal, sizeof(id))).data(), sizeof(id));

  with_deadline("connecting the ranks", [&] {
    ncclComm_t nccl = nullptr;
    ranks_->wait(
        [&] { check_nccl(ncclCommInitRank(&nccl, ranks_->size(), id, ranks_->rank()), "connecting the ranks"); });
    connections_.push_back({RankGroup{}.among(ranks_->size()), Handle<ncclComm_t, ncclCommDestroy>(nccl)});
  });
}

Communicator::~Communicator() {
  // An orderly shutdown of NCCL waits for the other ranks, which may never answer after an error.
  for (; !connections_.empty(); connections_.pop_back()) {
    auto& nccl = connections_.back().nccl;
    if (std::uncaught_exceptions() > 0) std::ignore = nccl.release();
    with_deadline("disconnecting the ranks", [&] { ranks_->wait([&] { nccl.reset(); }); });
  }
}

void Communicator::connect(RankGroup group) {
  if (!has_peers() || nccl_of(group) != nullptr) return;
  const int rank = ranks_->rank();
  with_deadline("connecting the ranks", [&] {
    ncclComm_t nccl = nullptr;
    ranks_->wait([&] {
      check_nccl(ncclCommSplit(nccl_of({}), /*color=*/group.member(0, rank), /*key=*/rank, &nccl, /*config=*/nullptr),
                 "connecting a group of ranks");
    });
    connections_.push_back({group, Handle<ncclComm_t, ncclCommDestroy>(nccl)});
  });
}

ncclComm_t Communicator::nccl_of(RankGroup group) const {
  const auto found = std::ranges::find(connections_, group.among(ranks_->size()), &Connection::group);
  return found == connections_.end() ? nullptr : found->nccl.get();
}

// The collectives of all groups go to one stream, in the same order on every rank, so they cannot deadlock.
void Communicator::start(const Tensor& bucket, const ops::AllReduceStart& op, cudaStream_t compute) {
  if (!has_peers()) return;
  const RankGroup group = op.group.among(ranks_->size());
  ncclComm_t nccl = nccl_of(group);
  if (nccl == nullptr) fail("a group of {} ranks has not been connected", group.size);
  signal(/*held_up=*/false, compute);
  order_after(stream_.get(), mark(compute));
  const DType dtype = bucket.type.dtype;
  const ncclDataType_t type = dtype == DType::kI64    ? ncclInt64
                              : dtype == DType::kBF16 ? ncclBfloat16
                              : dtype == DType::kF16  ? ncclFloat16
                                                      : ncclFloat32;
  const int64_t share = bucket.elements() / group.size;
  void* own = static_cast<std::byte*>(bucket.data) + group.index_of(ranks_->rank()) * share * size_of(dtype);
  const auto enqueue = [&] {
    if (op.collective == ops::Collective::kAllGather)
      return ncclAllGather(own, bucket.data, share, type, nccl, stream_.get());
    if (op.collective == ops::Collective::kReduceScatter)
      return ncclReduceScatter(bucket.data, own, share, type, ncclSum, nccl, stream_.get());
    return ncclAllReduce(bucket.data, bucket.data, bucket.elements(), type, ncclSum, nccl, stream_.get());
  };
  ranks_->wait([&] { check_nccl(enqueue(), "starting an all-reduce"); });
  sums_.push_back(mark(stream_.get()));
}

void Communicator::wait_for_oldest(cudaStream_t compute) {
  if (!has_peers()) return;
  signal(/*held_up=*/true, compute);
  order_after(compute, sums_.front());
  sums_.pop_front();
  // Waits stand together, and either end a program or are followed by the next start.
  if (sums_.empty()) signal(/*held_up=*/false, compute);
}

bool Communicator::holds_up_the_device() const {
  return held_up_ && *static_cast<const volatile std::byte*>(held_up_.get()) != std::byte{0};
}

void Communicator::signal(bool held_up, cudaStream_t compute) {
  if (std::exchange(signalled_, held_up) == held_up) return;
  check(cudaMemsetAsync(held_up_on_device_.get(), held_up ? 1 : 0, 1, compute), "setting a flag");
  check(cudaMemcpyAsync(held_up_.get(), held_up_on_device_.get(), 1, cudaMemcpyDeviceToHost, compute),
        "copying a flag");
}

void Communicator::check_health() const {
  for (const Connection& connection : connections_) {
    ncclResult_t health = ncclSuccess;
    check_nccl(ncclCommGetAsyncError(connection.nccl.get(), &health), "asking for its errors");
    check_nccl(health, "summing over the ranks");
  }
}

void Communicator::with_deadline(const char* what, const std::function<void()>& action) const {
  if (!has_peers()) return action();
  // The promise is destroyed before the thread is joined, also by an exception, and that ends the thread's wait.
  std::jthread watcher;
  std::promise<void> running;
  watcher = std::jthread([this, what, ended = running.get_future()] {
    for (Deadline deadline(deadline_seconds()); !deadline.has_passed();) {
      if (ended.wait_for(std::chrono::milliseconds(100)) != std::future_status::timeout) return;
    }
    const std::string message = fmt::format(
        "{} has not ended in {:g} s (train.timeout_seconds); another rank has stopped or cannot be reached, or a card "
        "hangs. NCCL_DEBUG=INFO shows the network that NCCL tries",
        what, timeout_seconds_);
    ranks_->abort(Error(ExitStatus::kFailed, message));
  });
  action();
}

}  // namespace lockstep::cuda
