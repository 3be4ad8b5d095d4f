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

struct WarpTeam {
  template <class Body>
  __device__ void each(int64_t count, const Body& body) const {
    for (int64_t at = lane(); at < count; at += kWarp) body(at);
  }

  template <class Term>
  __device__ double sum(int64_t count, const Term& term) const {
    double total = 0;
    each(count, [&](int64_t at) { total += term(at); });
    return across_warp(total);
  }

  __device__ bool leads() const { return lane() == 0; }
};

template <class Element>
KERNEL each_team(int64_t count, Element element) {
  if (warp_in_grid() < count) element(warp_in_grid(), WarpTeam{});
}

struct OnStream {
  template <class Element>
  void in_teams(int64_t count, const Element& element) const {
    start(each_team<Element>, grid_for_warps(count), stream, count, element);
  }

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
