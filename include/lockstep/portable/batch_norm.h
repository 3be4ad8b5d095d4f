#pragma once

#include "lockstep/formulas/batch_norm.h"
#include "lockstep/ops/batch_norm.h"
#include "lockstep/portable/elements.h"

namespace lockstep::portable {

/// Merges the groups in their order, so that every rank gets the same bits.
struct MergeChannel {
  KERNEL_FN void operator()(int64_t channel) const {
    const auto of_a_sample = static_cast<double>(op.pixels);
    double samples = 0;
    double sum = 0;
    double sum_of_squares = 0;
    for (int64_t group = 0; group < group_count; ++group) {
      const float* own = groups + group * (2 * channels + 1);
      const double own_samples = own[2 * channels];
      if (own_samples == 0) continue;
      const double pixels = own_samples * of_a_sample;
      const double mean = own[channel] / own_samples;
      samples += own_samples;
      sum += pixels * mean;
      sum_of_squares += own[channels + channel] / own_samples * (pixels - 1) + pixels * mean * mean;
    }
    const formulas::ChannelFinisher finish{
        channels, static_cast<std::int32_t>(samples), samples * of_a_sample, op.epsilon, statistics, moments};
    finish(channel, /*origin=*/0, sum, sum_of_squares);
    if (channel == 0) moments[2 * channels] = static_cast<float>(samples);
  }

  ops::MergeMoments op;
  int64_t group_count;
  int64_t channels;
  const float* groups;
  float* statistics;
  float* moments;
};

void run(const ops::MergeMoments& op, const Launch& launch, const auto& for_each) {
  using Self = ops::MergeMoments;
  const Shape& shape = launch.inputs[Self::kGroups].shape();
  const int64_t channels = shape.back() / 2;
  for_each(channels, MergeChannel{op, shape.rows(), channels, launch.in<float>(Self::kGroups),
                                  launch.out<float>(Self::kStatistics), launch.out<float>(Self::kMoments)});
}

struct ShareChannel {
  KERNEL_FN void operator()(int64_t channel) const {
    const float share = static_cast<float>(*real_rows) / ::fmaxf(moments[2 * channels], 1);
    dgain[channel] = totals[channel] * share;
    dbias[channel] = totals[channels + channel] * share;
  }

  int64_t channels;
  const float* totals;
  const std::int32_t* real_rows;
  const float* moments;
  float* dgain;
  float* dbias;
};

void run(const ops::ShareGradSums& /*op*/, const Launch& launch, const auto& for_each) {
  using Self = ops::ShareGradSums;
  const int64_t channels = launch.outputs[Self::kDgain].elements();
  for_each(channels, ShareChannel{channels, launch.in<float>(Self::kTotals), launch.in<std::int32_t>(Self::kRealRows),
                                  launch.in<float>(Self::kMoments), launch.out<float>(Self::kDgain),
                                  launch.out<float>(Self::kDbias)});
}

struct InvertChannel {
  KERNEL_FN void operator()(int64_t channel) const {
    statistics[channel] = mean[channel];
    statistics[channels + channel] = 1 / ::sqrtf(variance[channel] + epsilon);
  }

  int64_t channels;
  float epsilon;
  const float* mean;
  const float* variance;
  float* statistics;
};

void run(const ops::InvertVariance& op, const Launch& launch, const auto& for_each) {
  using Self = ops::InvertVariance;
  const int64_t channels = launch.inputs[Self::kMean].elements();
  for_each(channels, InvertChannel{channels, op.epsilon, launch.in<float>(Self::kMean),
                                   launch.in<float>(Self::kVariance), launch.out<float>(Self::kStatistics)});
}

}  // namespace lockstep::portable
