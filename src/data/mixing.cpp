#include "data/mixing.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "lockstep/image/edits.h"

namespace lockstep {
namespace {

/// A number from Beta(alpha, alpha), by Devroye's transform of two uniform ones (1996).
double symmetric_beta(double alpha, double u, double v) {
  const double t = std::sqrt(std::min(std::pow(u, -1 / alpha), 1e100) - 1) * std::cos(2 * std::numbers::pi * v);
  return (1 + t / std::sqrt(1 + t * t)) / 2;
}

/// Mixup (Zhang et al. 2018). The pixels are rounded to the nearest byte, as in timm's loader.
void blend_images(std::span<std::uint8_t> first, std::span<std::uint8_t> second, double share) {
  const auto own = static_cast<float>(share);
  const auto other = static_cast<float>(1 - share);
  // Adding 2^23 leaves a float no bits for a fraction. Unlike rint(), that vectorizes on every CPU.
  const auto rounded = [](float level) {
    return static_cast<std::uint8_t>(std::bit_cast<std::uint32_t>(level + 0x1p23F));
  };
#pragma omp simd
  for (std::size_t at = 0; at < first.size(); ++at) {
    const float a = first[at];
    const float b = second[at];
    first[at] = rounded(a * own + b * other);
    second[at] = rounded(b * own + a * other);
  }
}

/// Cutmix (Yun et al. 2019). Returns the share that each image really keeps, since the box may be clipped.
double swap_boxes(const image::Canvas& first, const image::Canvas& second, double share, const RandomBits& bits) {
  const auto cut = [&](int64_t side, std::uint32_t word) {
    const int64_t length = static_cast<int64_t>(static_cast<double>(side) * std::sqrt(1 - share));
    const int64_t centre = uniform_to(side - 1, word);
    return std::pair(std::max<int64_t>(0, centre - length / 2), std::min(side, centre + (length + 1) / 2));
  };
  const auto [top, bottom] = cut(first.size.height, bits.word[0]);
  const auto [left, right] = cut(first.size.width, bits.word[1]);
  for (int64_t y = top; y < bottom; ++y) {
    std::swap_ranges(first.row(y).begin() + left * first.channels, first.row(y).begin() + right * first.channels,
                     second.row(y).begin() + left * first.channels);
  }
  return 1 - static_cast<double>((bottom - top) * (right - left)) /
                 static_cast<double>(first.size.height * first.size.width);
}

void mix_targets(const Sample& first, const Sample& second, double share) {
  const auto own = static_cast<float>(share);
  const auto other = static_cast<float>(1 - share);
  struct Part {
    std::int32_t label;
    float weight;
  };
  const auto part_of = [](const Sample& sample) {
    return Part{sample.get<std::int32_t>(field::kLabels)[0], sample.get<float>(field::kWeight)[0]};
  };
  const auto put = [&](const Sample& sample, Part larger, Part smaller) {
    if (own < other) std::swap(larger, smaller);
    sample.get<std::int32_t>(field::kLabels)[0] = larger.label;
    sample.get<float>(field::kWeight)[0] = std::max(own, other) * larger.weight;
    sample.get<std::int32_t>(field::kPartnerLabels)[0] = smaller.label;
    sample.get<float>(field::kPartnerWeight)[0] = std::min(own, other) * smaller.weight;
  };
  const Part of_first = part_of(first);
  const Part of_second = part_of(second);
  put(first, of_first, of_second);
  put(second, of_second, of_first);

  if (!first.layout().has(field::kTargets)) return;
  const std::span a = first.get<float>(field::kTargets);
  const std::span b = second.get<float>(field::kTargets);
  for (std::size_t at = 0; at < a.size(); ++at)
    std::tie(a[at], b[at]) = std::pair(own * a[at] + other * b[at], own * b[at] + other * a[at]);
}

}  // namespace

void fill_targets(const Dataset& dataset, int64_t index, const Sample& sample) {
  const SampleLayout& layout = sample.layout();
  if (layout.has(field::kTargets)) {
    const std::span targets = sample.get<float>(field::kTargets);
    std::ranges::fill(targets, 0.0F);
    for (const std::int32_t label : dataset.labels(index)) targets[label] = 1;
  }
  if (!layout.has(field::kWeight)) return;
  const std::int32_t label = sample.get<std::int32_t>(field::kLabels)[0];
  sample.get<float>(field::kWeight)[0] = layout.class_weights.empty() ? 1 : layout.class_weights[label];
  if (!layout.mixing.is_on()) return;
  sample.get<std::int32_t>(field::kPartnerLabels)[0] = label;
  sample.get<float>(field::kPartnerWeight)[0] = 0;
}

// The batch is cut into blocks, and each block's first half is paired with its second. A half is at least as long as an
// image's repeats, so that no image is mixed with itself.
int64_t partner_of(int64_t place, int64_t batch_size, const Mixing& mixing) {
  const auto block = static_cast<int64_t>(2 * std::bit_ceil(static_cast<std::uint64_t>(mixing.repeats)));
  // The last block takes what is left over too.
  const int64_t first = std::min(place / block, std::max<int64_t>(0, batch_size / block - 1)) * block;
  const int64_t half = (batch_size - first < 2 * block ? batch_size - first : block) / 2;
  if (place - first == 2 * half) return place;
  return place - first < half ? place + half : place - half;
}

void mix_pair(const Sample& first, const Sample& second, const SampleRng& rng) {
  const Mixing& mixing = first.layout().mixing;
  const Shape& shape = first.layout().type_of(field::kImage).shape;
  const image::Canvas a(first.bytes(field::kImage), {shape[0], shape[1]});
  const image::Canvas b(second.bytes(field::kImage), a.size);
  const RandomBits bits = rng.draw(0);
  const bool cuts = mixing.mixup == 0 || (mixing.cutmix > 0 && bits.word[0] % 2 == 1);
  double share =
      symmetric_beta(cuts ? mixing.cutmix : mixing.mixup, unit_interval(bits.word[1]), unit_interval(bits.word[2]));
  if (cuts) {
    share = swap_boxes(a, b, share, rng.draw(1));
  } else {
    blend_images(a.bytes, b.bytes, share);
  }
  mix_targets(first, second, share);
}

}  // namespace lockstep
