#include "backend/cuda/kernels/threads.cuh"
#include "lockstep/formulas/fixed_point.h"

namespace lockstep::cuda {

using ops::AccumulateFixed, ops::FromFixed;

namespace {

KERNEL accumulate_fixed(int64_t elements, float limit, const float* terms, const std::int32_t* restart, int64_t* totals,
                        int64_t* overflow) {
  struct Operands {
    float term;
    int64_t total;
  };
  const bool keep = restart == nullptr || *restart == 0;
  in_batches<kBatch>(
      packs_of_thread<1>(elements),
      [&](int64_t at) {
        return Operands{terms[at], keep ? totals[at] : 0};
      },
      [&](int64_t at, const Operands& operands) {
        const bool fits = formulas::fits_fixed_point(operands.term, limit);
        totals[at] = operands.total + (fits ? formulas::to_fixed_point(operands.term) : 0);
        if (!fits) atomicOr(reinterpret_cast<unsigned*>(overflow), 1U);  // Sets the low half of the i64 flag.
      });
}

KERNEL from_fixed(int64_t elements, const int64_t* totals, const int64_t* overflow, float* sums) {
  const bool spoiled = *overflow != 0;
  in_batches<kBatch>(
      packs_of_thread<1>(elements), [&](int64_t at) { return totals[at]; },
      [&](int64_t at, int64_t total) { sums[at] = spoiled ? NAN : formulas::from_fixed_point(total); });
}

}  // namespace

template <>
void enqueue(const AccumulateFixed& op, const Launch& launch, cudaStream_t stream) {
  using Self = AccumulateFixed;
  const int64_t elements = launch.inputs[Self::kTerm].elements();
  start(accumulate_fixed, grid_for_packs(elements), stream, elements, op.limit, launch.in<float>(Self::kTerm),
        launch.in<std::int32_t>(Self::kRestart), launch.out<int64_t>(Self::kNewTotal),
        launch.out<int64_t>(Self::kNewOverflow));
}

template <>
void enqueue(const FromFixed& /*op*/, const Launch& launch, cudaStream_t stream) {
  const int64_t elements = launch.inputs[FromFixed::kTotal].elements();
  start(from_fixed, grid_for_packs(elements), stream, elements, launch.in<int64_t>(FromFixed::kTotal),
        launch.in<int64_t>(FromFixed::kOverflow), launch.out<float>(FromFixed::kNewSum));
}

}  // namespace lockstep::cuda
