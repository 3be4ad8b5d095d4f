#include "backend/cpu/background_reducer.h"

#include "lockstep/core/activity.h"
#include "lockstep/core/error.h"

namespace lockstep::cpu {

BackgroundReducer::BackgroundReducer(const Cluster& cluster)
    : cluster_(cluster), thread_([this](const std::stop_token& stop) { serve(stop); }) {}

void BackgroundReducer::start(const Tensor& bucket, const ops::AllReduceStart& op) {
  std::packaged_task<void()> task([this, bucket, op] {
    const auto elements = [&]<class T>(T) { return std::span(static_cast<T*>(bucket.data), bucket.elements()); };
    const auto sum = [&](auto values) {
      op.collective == ops::Collective::kReduceScatter ? cluster_.sum_own_share(values, op.group)
                                                       : cluster_.sum(values, op.group);
    };
    if (op.collective == ops::Collective::kAllGather)
      return cluster_.gather_shares(std::span(static_cast<std::byte*>(bucket.data), bucket.type.bytes()), op.group);
    if (bucket.type.dtype == DType::kI64) return cluster_.sum(elements(int64_t{}));
    if (bucket.type.dtype == DType::kBF16) return sum(elements(BFloat16{}));
    if (bucket.type.dtype != DType::kF32) fail("ranks cannot add up {}", to_string(bucket.type));
    sum(elements(float{}));
  });
  started_.push_back(task.get_future());
  const std::lock_guard lock(mutex_);
  work_.push_back(std::move(task));
  work_arrived_.notify_one();
}

void BackgroundReducer::wait_for_oldest() {
  std::future<void> oldest = std::move(started_.front());
  started_.pop_front();
  const activity::Waiting waiting;
  oldest.get();
}

void BackgroundReducer::serve(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (work_arrived_.wait(lock, stop, [&] { return !work_.empty(); })) {
    std::packaged_task<void()> task = std::move(work_.front());
    work_.pop_front();
    lock.unlock();
    task();
    lock.lock();
  }
}

}  // namespace lockstep::cpu
