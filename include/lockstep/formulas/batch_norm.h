#pragma once

#include <cmath>

#include "lockstep/core/integer.h"
#include "lockstep/core/portable.h"

namespace lockstep::formulas {

/// Turns a channel's sums into its entries in a batch norm's statistics and moments.
struct ChannelFinisher {
  int64_t channels;
  std::int32_t samples;
  double pixels;  ///< The pixels of all those samples together.
  double epsilon;
  float* statistics;  ///< [2, channels]: the mean and the inverse deviation. Null if they are not wanted.
  float* moments;     ///< [2, channels]: the mean and the unbiased variance, times the samples.

  /// The sums are of the differences from `origin`, one of the channel's values, so that a large mean costs no digits.
  KERNEL_FN void operator()(int64_t channel, double origin, double sum, double sum_of_squares) const {
    const double offset = sum / ::fmax(pixels, 1.0);
    const double mean = samples > 0 ? origin + offset : 0;
    const double scatter = ::fmax(0.0, sum_of_squares - sum * offset);
    if (statistics != nullptr) {
      statistics[channel] = static_cast<float>(mean);
      statistics[channels + channel] = static_cast<float>(1 / ::sqrt(scatter / ::fmax(pixels, 1.0) + epsilon));
    }
    moments[channel] = static_cast<float>(samples * mean);
    moments[channels + channel] = static_cast<float>(samples * scatter / ::fmax(pixels - 1, 1.0));
  }
};

}  // namespace lockstep::formulas
