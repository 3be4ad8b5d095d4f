#pragma once

#include "lockstep/formulas/batch_norm.h"
#include "lockstep/ops/gram.h"
#include "lockstep/portable/elements.h"

namespace lockstep::portable {

/// The n of ops/gram.h, and at least 1.
struct RealRows {
  template <class Self>
  RealRows(const Self& op, const Launch& launch)
      : samples(launch.in<std::int32_t>(Self::kRealRows)), pixels(op.pixels) {}

  KERNEL_FN double count() const { return *samples > 0 ? static_cast<double>(*samples * pixels) : 1; }

  const std::int32_t* samples;
  int64_t pixels;
};

/// The elements of the covariance come first, and then those of the weight.
struct CovarianceElement {
  KERNEL_FN void operator()(int64_t at) const {
    if (const int64_t in_weight = at - width * width; in_weight >= 0) {
      wide_weight[in_weight] = weight[in_weight];
      return;
    }
    const double n = rows.count();
    covariance[at] = static_cast<float>((gram[at] - sums[at / width] / n * sums[at % width]) / n);
    if (at < width) mean[at] = static_cast<float>(sums[at] / n);
  }

  RealRows rows;
  int64_t width;
  const float* gram;
  const float* sums;
  Floats weight;
  float* covariance;
  float* mean;
  float* wide_weight;
};

void run(const ops::Covariance& op, const Launch& launch, const auto& for_each) {
  using Self = ops::Covariance;
  const Tensor& weight = launch.inputs[Self::kWeight];
  const int64_t width = weight.shape().back();
  for_each(width * width + weight.elements(),
           CovarianceElement{RealRows(op, launch), width, launch.in<float>(Self::kGram), launch.in<float>(Self::kSums),
                             Floats(weight), launch.out<float>(Self::kCovariance), launch.out<float>(Self::kMean),
                             launch.out<float>(Self::kWideWeight)});
}

/// The inputs that FoldNorm and its gradient share.
struct Folding {
  template <class Self>
  Folding(const Self& op, const Launch& launch)
      : rows(op, launch),
        channels(launch.inputs[Self::kWeight].shape()[0]),
        width(launch.inputs[Self::kWeight].shape()[1]),
        weight(launch.in<float>(Self::kWeight)),
        projected(launch.in<float>(Self::kProjected)),
        mean(launch.in<float>(Self::kMean)),
        gain(launch.in<float>(Self::kGain)) {}

  RealRows rows;
  int64_t channels;
  int64_t width;
  const float* weight;
  const float* projected;
  const float* mean;
  const float* gain;
};

struct FoldChannel {
  template <class Team>
  KERNEL_FN void operator()(int64_t channel, const Team& team) const {
    const int64_t first = channel * in.width;
    const float* weight = in.weight + first;
    const double mean = team.sum(in.width, [&](int64_t i) { return weight[i] * in.mean[i]; });
    const double variance = team.sum(in.width, [&](int64_t i) { return weight[i] * in.projected[first + i]; });
    const auto scale = static_cast<float>(in.gain[channel] / ::sqrt((variance < 0 ? 0 : variance) + epsilon));
    // The shift takes off the mean of the product as it will be computed, with the rounded weight.
    const double folded_mean = team.sum(in.width, [&](int64_t i) {
      folded.set(first + i, scale * weight[i]);
      return folded[first + i] * in.mean[i];
    });
    if (!team.leads()) return;
    shift[channel] = static_cast<float>(bias[channel] - folded_mean);
    const std::int32_t samples = *in.rows.samples;
    const formulas::ChannelFinisher finish{in.channels, samples, in.rows.count(), epsilon, statistics, moments};
    finish(channel, /*origin=*/mean, /*sum=*/0, variance * in.rows.count());
    if (channel == 0) moments[2 * in.channels] = static_cast<float>(samples);
  }

  Folding in;
  float epsilon;
  const float* bias;
  Floats folded;
  float* shift;
  float* statistics;
  float* moments;
};

void run(const ops::FoldNorm& op, const Launch& launch, const auto& for_each) {
  using Self = ops::FoldNorm;
  const Folding in(op, launch);
  for_each.in_teams(in.channels, FoldChannel{in, op.epsilon, launch.in<float>(Self::kBias),
                                             Floats(launch.outputs[Self::kFolded]), launch.out<float>(Self::kShift),
                                             launch.out<float>(Self::kStatistics), launch.out<float>(Self::kMoments)});
}

struct FoldChannelGrad {
  template <class Team>
  KERNEL_FN void operator()(int64_t channel, const Team& team) const {
    const int64_t first = channel * in.width;
    const auto centred = [&](int64_t i) { return product[first + i] - sums[channel] * in.mean[i]; };
    const float inverse_deviation = statistics[in.channels + channel];
    const float scale = in.gain[channel] * inverse_deviation;
    const float gain_gradient =
        inverse_deviation *
        static_cast<float>(team.sum(in.width, [&](int64_t i) { return centred(i) * in.weight[first + i]; }));
    const float total_slope = -scale * inverse_deviation * gain_gradient;  // n b
    const auto slope = static_cast<float>(total_slope / in.rows.count());
    team.each(in.width, [&](int64_t i) {
      dweight[first + i] = scale * centred(i) + total_slope * in.projected[first + i];
      sloped[first + i] = slope * in.weight[first + i];
    });
    if (!team.leads()) return;
    dgain[channel] = gain_gradient;
    dbias[channel] = sums[channel];
  }

  Folding in;
  const float* statistics;
  const float* product;
  const float* sums;
  float* dweight;
  float* dgain;
  float* dbias;
  float* sloped;
};

void run(const ops::FoldNormGrad& op, const Launch& launch, const auto& for_each) {
  using Self = ops::FoldNormGrad;
  const Folding in(op, launch);
  for_each.in_teams(in.channels, FoldChannelGrad{in, launch.in<float>(Self::kStatistics),
                                                 launch.in<float>(Self::kProduct), launch.in<float>(Self::kSums),
                                                 launch.out<float>(Self::kDweight), launch.out<float>(Self::kDgain),
                                                 launch.out<float>(Self::kDbias), launch.out<float>(Self::kSloped)});
}

struct StatisticsGradColumn {
  template <class Team>
  KERNEL_FN void operator()(int64_t column, const Team& team) const {
    const double through_mean =
        team.sum(channels, [&](int64_t channel) { return dbias[channel] * folded[channel * width + column]; });
    const double through_variance = team.sum(width, [&](int64_t i) {
      rounded.set(column * width + i, matrix[column * width + i]);
      return rounded[column * width + i] * mean[i];
    });
    if (team.leads()) shift[column] = static_cast<float>(-through_mean / rows.count() - through_variance);
  }

  RealRows rows;
  int64_t channels;
  int64_t width;
  const float* matrix;
  Floats folded;
  const float* mean;
  const float* dbias;
  Floats rounded;
  float* shift;
};

void run(const ops::StatisticsGrad& op, const Launch& launch, const auto& for_each) {
  using Self = ops::StatisticsGrad;
  const Tensor& folded = launch.inputs[Self::kFolded];
  const int64_t width = folded.shape()[1];
  for_each.in_teams(
      width, StatisticsGradColumn{RealRows(op, launch), folded.shape()[0], width, launch.in<float>(Self::kMatrix),
                                  Floats(folded), launch.in<float>(Self::kMean), launch.in<float>(Self::kDbias),
                                  Floats(launch.outputs[Self::kRounded]), launch.out<float>(Self::kShift)});
}

/// A sample is cleared in this many parts. Most micro-batches have no padding, so the parts are few.
constexpr int64_t kPartsOfPadding = 16;

struct ClearPart {
  template <class Team>
  KERNEL_FN void operator()(int64_t part, const Team& team) const {
    const int64_t sample = part / kPartsOfPadding;
    if (sample < *real_rows) return;
    const int64_t begin = part % kPartsOfPadding * elements / kPartsOfPadding;
    const int64_t end = (part % kPartsOfPadding + 1) * elements / kPartsOfPadding;
    team.each(end - begin, [&](int64_t i) { y.set(sample * elements + begin + i, 0); });
  }

  int64_t elements;  ///< Of a sample.
  const std::int32_t* real_rows;
  Floats y;
};

void run(const ops::ClearPadding& /*op*/, const Launch& launch, const auto& for_each) {
  const Tensor& y = launch.outputs[ops::ClearPadding::kY];
  const int64_t samples = y.shape()[0];
  for_each.in_teams(
      samples * kPartsOfPadding,
      ClearPart{y.elements() / samples, launch.in<std::int32_t>(ops::ClearPadding::kRealRows), Floats(y)});
}

}  // namespace lockstep::portable
