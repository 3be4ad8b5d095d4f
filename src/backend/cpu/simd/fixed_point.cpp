#include "lockstep/formulas/fixed_point.h"

#include "backend/cpu/simd/loops.h"

namespace lockstep::cpu {

using ops::AccumulateFixed, ops::FromFixed;

template <>
void run<kIsa>(const AccumulateFixed& op, const Launch& launch) {
  using Self = AccumulateFixed;
  const auto* terms = launch.in<float>(Self::kTerm);
  const auto* restart = launch.in<std::int32_t>(Self::kRestart);
  auto* totals = launch.out<int64_t>(Self::kNewTotal);
  auto* overflow = launch.out<int64_t>(Self::kNewOverflow);
  const bool keep = restart == nullptr || *restart == 0;
  parallel_blocks(launch.inputs[Self::kTerm].elements(), kBlockElements,
                  [=, limit = op.limit](int64_t begin, int64_t end) {
                    int misfits = 0;
                    for (int64_t at = begin; at < end; ++at) {
                      const bool fits = formulas::fits_fixed_point(terms[at], limit);
                      totals[at] = (keep ? totals[at] : 0) + formulas::to_fixed_point(fits ? terms[at] : 0);
                      misfits += fits ? 0 : 1;
                    }
                    if (misfits > 0) __atomic_store_n(overflow, 1, __ATOMIC_RELAXED);
                  });
}

template <>
void run<kIsa>(const FromFixed& /*op*/, const Launch& launch) {
  const auto* totals = launch.in<int64_t>(FromFixed::kTotal);
  const bool spoiled = *launch.in<int64_t>(FromFixed::kOverflow) != 0;
  auto* sums = launch.out<float>(FromFixed::kNewSum);
  parallel_blocks(launch.inputs[FromFixed::kTotal].elements(), kBlockElements, [=](int64_t begin, int64_t end) {
    for (int64_t at = begin; at < end; ++at) {
      sums[at] = spoiled ? __builtin_nanf("") : formulas::from_fixed_point(totals[at]);
    }
  });
}

}  // namespace lockstep::cpu
