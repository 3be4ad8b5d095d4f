#include "lockstep/ops/tokens.h"

#include "backend/cpu/simd/loops.h"

namespace lockstep::cpu {

using ops::CountTokens, ops::GridPlaces, ops::ShiftTokens;

template <>
void run<kIsa>(const CountTokens& /*op*/, const Launch& launch) {
  const Shape& shape = launch.inputs[CountTokens::kIds].shape();
  const auto* ids = launch.in<std::int32_t>(CountTokens::kIds);
  for (int64_t row = 0; row < shape[0]; ++row) {
    std::int32_t count = 0;
    for (int64_t place = 0; place < shape[1]; ++place) count += ids[row * shape[1] + place] >= 0 ? 1 : 0;
    launch.out<std::int32_t>(CountTokens::kLengths)[row] = count;
  }
}

template <>
void run<kIsa>(const ShiftTokens& op, const Launch& launch) {
  const Shape& shape = launch.inputs[ShiftTokens::kIds].shape();
  const auto* ids = launch.in<std::int32_t>(ShiftTokens::kIds);
  auto* y = launch.out<std::int32_t>(ShiftTokens::kY);
  for (int64_t at = 0; at < shape.elements(); ++at) y[at] = at % shape[1] == 0 ? op.start : ids[at - 1];
}

template <>
void run<kIsa>(const GridPlaces& op, const Launch& launch) {
  const auto* places = launch.in<std::int32_t>(GridPlaces::kPlaces);
  for (int64_t at = 0; at < launch.inputs[GridPlaces::kPlaces].elements(); ++at) {
    launch.out<std::int32_t>(GridPlaces::kRows)[at] = places[at] / op.columns;
    launch.out<std::int32_t>(GridPlaces::kColumns)[at] = places[at] % op.columns;
  }
}

}  // namespace lockstep::cpu
