// Runs the kernels that all backends share.

#include "backend/cuda/kernels/threads.cuh"
#include "lockstep/ops/all.h"
#include "lockstep/portable/all.h"

namespace lockstep::cuda {
namespace {

template <class Element>
KERNEL each_element(int64_t count, Element element) {
  const Stride share = packs_of_thread<1>(count);
  for (int64_t at = share.first; at < share.end; at += share.stride) element(at);
}

struct OnStream {
  template <class Element>
  void operator()(int64_t count, const Element& element) const {
    start(each_element<Element>, grid_for_packs(count * kBatch), stream, count, element);
  }

  cudaStream_t stream;
};

template <class T>
void enqueue_if_it_is(const Launch& launch, cudaStream_t stream) {
  if constexpr (portable::Serves<T>) {
    if (const T* op = launch.op.as<T>()) portable::run(*op, launch, OnStream{stream});
  }
}

template <class... Ops>
void enqueue_one_of(ops::OpList<Ops...> /*list*/, const Launch& launch, cudaStream_t stream) {
  (enqueue_if_it_is<Ops>(launch, stream), ...);
}

}  // namespace

void enqueue_portable(const Launch& launch, cudaStream_t stream) { enqueue_one_of(ops::AllOps{}, launch, stream); }

}  // namespace lockstep::cuda
