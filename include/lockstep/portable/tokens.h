#pragma once

#include "lockstep/ops/tokens.h"
#include "lockstep/portable/elements.h"

namespace lockstep::portable {

struct CountRow {
  KERNEL_FN void operator()(int64_t row) const {
    std::int32_t count = 0;
    for (int64_t at = row * width; at < (row + 1) * width; ++at) count += ids[at] >= 0 ? 1 : 0;
    lengths[row] = count;
  }

  int64_t width;
  const std::int32_t* ids;
  std::int32_t* lengths;
};

void run(const ops::CountTokens& /*op*/, const Launch& launch, const auto& for_each) {
  using Self = ops::CountTokens;
  const Shape& shape = launch.inputs[Self::kIds].shape();
  for_each(shape[0], CountRow{shape[1], launch.in<std::int32_t>(Self::kIds), launch.out<std::int32_t>(Self::kLengths)});
}

struct ShiftToken {
  KERNEL_FN void operator()(int64_t at) const { y[at] = at % width == 0 ? start : ids[at - 1]; }

  std::int32_t start;
  int64_t width;
  const std::int32_t* ids;
  std::int32_t* y;
};

void run(const ops::ShiftTokens& op, const Launch& launch, const auto& for_each) {
  using Self = ops::ShiftTokens;
  const Shape& shape = launch.inputs[Self::kIds].shape();
  for_each(shape.elements(),
           ShiftToken{op.start, shape[1], launch.in<std::int32_t>(Self::kIds), launch.out<std::int32_t>(Self::kY)});
}

struct PositionInGrid {
  KERNEL_FN void operator()(int64_t at) const {
    rows[at] = positions[at] / width;
    columns[at] = positions[at] % width;
  }

  std::int32_t width;
  const std::int32_t* positions;
  std::int32_t* rows;
  std::int32_t* columns;
};

void run(const ops::GridPositions& op, const Launch& launch, const auto& for_each) {
  using Self = ops::GridPositions;
  for_each(launch.inputs[Self::kPositionIds].elements(),
           PositionInGrid{op.columns, launch.in<std::int32_t>(Self::kPositionIds),
                          launch.out<std::int32_t>(Self::kRows), launch.out<std::int32_t>(Self::kColumns)});
}

}  // namespace lockstep::portable
