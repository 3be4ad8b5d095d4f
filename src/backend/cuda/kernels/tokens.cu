#include "backend/cuda/kernels/threads.cuh"
#include "lockstep/ops/tokens.h"

namespace lockstep::cuda {

using ops::CountTokens, ops::GridPlaces, ops::ShiftTokens;

namespace {

/// A block for each row.
KERNEL count_tokens(int64_t width, const std::int32_t* ids, std::int32_t* lengths) {
  std::int32_t count = 0;
  for (int64_t place = threadIdx.x; place < width; place += kThreads) {
    count += ids[blockIdx.x * width + place] >= 0 ? 1 : 0;
  }
  count = across_block(count);
  if (threadIdx.x == 0) lengths[blockIdx.x] = count;
}

KERNEL shift_tokens(int64_t elements, int64_t width, std::int32_t first, const std::int32_t* ids, std::int32_t* y) {
  const Stride share = packs_of_thread<1>(elements);
  for (int64_t at = share.first; at < share.end; at += share.stride) y[at] = at % width == 0 ? first : ids[at - 1];
}

KERNEL grid_places(int64_t elements, std::int32_t width, const std::int32_t* places, std::int32_t* rows,
                   std::int32_t* columns) {
  const Stride share = packs_of_thread<1>(elements);
  for (int64_t at = share.first; at < share.end; at += share.stride) {
    rows[at] = places[at] / width;
    columns[at] = places[at] % width;
  }
}

}  // namespace

template <>
void enqueue(const CountTokens& /*op*/, const Launch& launch, cudaStream_t stream) {
  const Shape& shape = launch.inputs[CountTokens::kIds].shape();
  start(count_tokens, {shape[0]}, stream, shape[1], launch.in<std::int32_t>(CountTokens::kIds),
        launch.out<std::int32_t>(CountTokens::kLengths));
}

template <>
void enqueue(const ShiftTokens& op, const Launch& launch, cudaStream_t stream) {
  const Shape& shape = launch.inputs[ShiftTokens::kIds].shape();
  start(shift_tokens, grid_for_packs(shape.elements()), stream, shape.elements(), shape[1], op.start,
        launch.in<std::int32_t>(ShiftTokens::kIds), launch.out<std::int32_t>(ShiftTokens::kY));
}

template <>
void enqueue(const GridPlaces& op, const Launch& launch, cudaStream_t stream) {
  const int64_t elements = launch.inputs[GridPlaces::kPlaces].elements();
  start(grid_places, grid_for_packs(elements), stream, elements, op.columns,
        launch.in<std::int32_t>(GridPlaces::kPlaces), launch.out<std::int32_t>(GridPlaces::kRows),
        launch.out<std::int32_t>(GridPlaces::kColumns));
}

}  // namespace lockstep::cuda
