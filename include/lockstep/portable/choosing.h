#pragma once

#include <cfloat>

#include "lockstep/ops/choosing.h"
#include "lockstep/portable/elements.h"

namespace lockstep::portable {

KERNEL_FN float nan_as_lowest(float value) { return value >= -FLT_MAX ? value : -FLT_MAX; }

struct FindLargest {
  KERNEL_FN void operator()(int64_t row) const {
    std::int32_t best = 0;
    bool is_padding = true;
    for (std::int32_t column = 0; column < width; ++column) {
      is_padding = is_padding && x[row * width + column] == 0;
      if (x[row * width + column] > nan_as_lowest(x[row * width + best])) best = column;
    }
    columns[row] = is_padding ? -1 : best;
  }

  int64_t width;
  Floats x;
  std::int32_t* columns;
};

void run(const ops::ArgMax& /*op*/, const Launch& launch, const auto& for_each) {
  const Tensor& x = launch.inputs[ops::ArgMax::kX];
  for_each(x.shape().rows(), FindLargest{x.shape().back(), Floats(x), launch.out<std::int32_t>(ops::ArgMax::kColumns)});
}

/// Each element finds its rank by counting the elements of its row that beat it.
struct PlaceByRank {
  KERNEL_FN void operator()(int64_t at) const {
    const float own = nan_as_lowest(x[at]);
    int64_t rank = 0;
    for (int64_t other = at / width * width; other < (at / width + 1) * width; ++other) {
      rank += nan_as_lowest(x[other]) > own || (nan_as_lowest(x[other]) == own && other < at) ? 1 : 0;
    }
    if (rank < k) columns[at / width * k + rank] = static_cast<std::int32_t>(at % width);
  }

  int64_t width;
  int64_t k;
  const float* x;
  std::int32_t* columns;
};

/// An index for each column's uses, and one more for the sum.
struct TotalChoices {
  KERNEL_FN void operator()(int64_t index) const {
    double total = 0;
    for (int64_t choice = 0; choice < *real_rows * chosen.k; ++choice) {
      const int64_t column = chosen.columns[choice];
      total += index == chosen.width ? weight * chosen.x[choice / chosen.k * chosen.width + column]
                                     : (column == index ? 1.0F : 0.0F);
    }
    *(index == chosen.width ? sum : uses + index) = static_cast<float>(total);
  }

  PlaceByRank chosen;
  float weight;
  const std::int32_t* real_rows;
  float* sum;
  float* uses;
};

void run(const ops::TopK& op, const Launch& launch, const auto& for_each) {
  using Self = ops::TopK;
  const Shape& shape = launch.inputs[Self::kX].shape();
  const PlaceByRank choose{shape[1], op.k, launch.in<float>(Self::kX), launch.out<std::int32_t>(Self::kColumns)};
  for_each(shape.elements(), choose);
  for_each(shape[1] + 1, TotalChoices{choose, op.weight, launch.in<std::int32_t>(Self::kRealRows),
                                      launch.out<float>(Self::kSum), launch.out<float>(Self::kUses)});
}

struct MarkChosen {
  KERNEL_FN void operator()(int64_t at) const {
    const int64_t row = at / op.width;
    bool is_chosen = false;
    for (int64_t rank = 0; rank < k; ++rank) is_chosen = is_chosen || columns[row * k + rank] == at % op.width;
    dx[at] = is_chosen && row < *real_rows ? *dsum * op.weight : 0;
  }

  ops::TopKGrad op;
  int64_t k;
  const float* dsum;
  const std::int32_t* columns;
  const std::int32_t* real_rows;
  float* dx;
};

void run(const ops::TopKGrad& op, const Launch& launch, const auto& for_each) {
  using Self = ops::TopKGrad;
  for_each(launch.outputs[Self::kDx].elements(),
           MarkChosen{op, launch.inputs[Self::kColumns].shape().back(), launch.in<float>(Self::kDsum),
                      launch.in<std::int32_t>(Self::kColumns), launch.in<std::int32_t>(Self::kRealRows),
                      launch.out<float>(Self::kDx)});
}

struct KeepIfInGroup {
  KERNEL_FN void operator()(int64_t at) const {
    const int64_t label = labels[at / classes];
    y.set(at, label >= 0 && at % classes * op.groups / classes == label * op.groups / classes ? logits[at] : op.fill);
  }

  ops::KeepGroup op;
  int64_t classes;
  Floats logits;
  const std::int32_t* labels;
  Floats y;
};

void run(const ops::KeepGroup& op, const Launch& launch, const auto& for_each) {
  using Self = ops::KeepGroup;
  const Tensor& logits = launch.inputs[Self::kLogits];
  for_each(logits.elements(), KeepIfInGroup{op, logits.shape().back(), Floats(logits),
                                            launch.in<std::int32_t>(Self::kLabels), Floats(launch.outputs[Self::kY])});
}

}  // namespace lockstep::portable
