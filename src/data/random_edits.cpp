// The augmentations that edit an image's pixels, as torchvision and timm define them.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "lockstep/data/views.h"

namespace lockstep {
namespace {

using image::Affine, image::Canvas;

/// Where each augmentation's draws begin. The view has those below 16.
enum FirstDraw : std::uint8_t { kTrivialDraw = 16, kJitterDraws = 17, kEraseDraws = 20, kRandAugmentDraws = 32 };

enum class Edit : std::uint8_t {
  kIdentity,
  kShearX,
  kShearY,
  kShiftX,
  kShiftY,
  kRotate,
  kBrightness,
  kSaturation,
  kContrast,
  kSharpness,
  kPosterize,
  kSolarize,
  kAutocontrast,
  kEqualize,
  kInvert,
  kBrightenShadows,
};

/// `amount` is a slope, pixels, degrees, a factor, bits, a threshold or levels, as the edit needs.
void make_edit(const Canvas& canvas, Edit edit, double amount, image::Filter filter, const image::Colour& fill) {
  switch (edit) {
    case Edit::kIdentity:
      return;
    case Edit::kShearX:
      return warp(canvas, {.xy = amount}, filter, fill);
    case Edit::kShearY:
      return warp(canvas, {.yx = amount}, filter, fill);
    case Edit::kShiftX:
      return warp(canvas, {.x0 = amount}, filter, fill);
    case Edit::kShiftY:
      return warp(canvas, {.y0 = amount}, filter, fill);
    case Edit::kRotate:
      return warp(canvas, Affine::rotation(canvas.size, amount), filter, fill);
    case Edit::kBrightness:
      return adjust_brightness(canvas, amount);
    case Edit::kSaturation:
      return adjust_saturation(canvas, amount);
    case Edit::kContrast:
      return adjust_contrast(canvas, amount);
    case Edit::kSharpness:
      return adjust_sharpness(canvas, amount);
    case Edit::kPosterize:
      return posterize(canvas, static_cast<int>(amount));
    case Edit::kSolarize:
      return solarize(canvas, amount);
    case Edit::kAutocontrast:
      return autocontrast(canvas);
    case Edit::kEqualize:
      return equalize(canvas);
    case Edit::kInvert:
      return solarize(canvas, 0);
    case Edit::kBrightenShadows:
      return brighten_shadows(canvas, static_cast<int>(amount));
  }
}

/// torchvision's ColorJitter: four edits in a random order.
void jitter_colours(const Canvas& canvas, const std::vector<double>& ranges, const SampleRng& rng) {
  constexpr std::array kAdjustments{image::adjust_brightness, image::adjust_contrast, image::adjust_saturation,
                                    image::adjust_hue};
  const RandomBits keys = rng.draw(kJitterDraws);
  const RandomBits amounts = rng.draw(kJitterDraws + 1);
  std::array order{0, 1, 2, 3};
  std::ranges::stable_sort(order, {}, [&](int edit) { return keys.word[edit]; });
  for (const int edit : order) {
    if (ranges[edit] == 0) continue;
    const bool is_hue = kAdjustments[edit] == image::adjust_hue;
    const double least = is_hue ? -ranges[edit] : std::max(0.0, 1 - ranges[edit]);
    const double most = (is_hue ? 0 : 1) + ranges[edit];
    kAdjustments[edit](canvas, least + (most - least) * unit_interval(amounts.word[edit]));
  }
}

/// Strength `bin` of 31 from `first` to `last`. torch.linspace works in f32, and from the nearer end.
double strength_of_bin(int64_t bin, float first, float last) {
  const float step = (last - first) / 30;
  return bin < 15 ? std::fma(step, static_cast<float>(bin), first)
                  : std::fma(-step, static_cast<float>(30 - bin), last);
}

/// torchvision's TrivialAugmentWide (Müller and Hutter 2021): one edit, at one of 31 strengths.
void trivial_augment(const Canvas& canvas, image::Filter filter, const SampleRng& rng) {
  const RandomBits bits = rng.draw(kTrivialDraw);
  const auto edit = static_cast<Edit>(uniform_to(static_cast<int>(Edit::kEqualize), bits.word[0]));
  const int64_t bin = uniform_to(30, bits.word[1]);
  const auto either_way = [&](float most) { return (bits.word[2] % 2 == 1 ? -1 : 1) * strength_of_bin(bin, 0, most); };
  double amount = 1 + either_way(0.99F);
  if (edit == Edit::kShearX || edit == Edit::kShearY) amount = either_way(0.99F);
  if (edit == Edit::kShiftX || edit == Edit::kShiftY) amount = -std::trunc(either_way(32));
  if (edit == Edit::kRotate) amount = either_way(135);
  if (edit == Edit::kPosterize) amount = 8 - std::round(static_cast<double>(bin) / 5);
  if (edit == Edit::kSolarize) amount = strength_of_bin(bin, 255, 0);
  make_edit(canvas, edit, amount, filter, {});
}

/// One operation of timm's RandAugment (Cubuk et al. 2020), in the form "rand-mM-mstd0.5-inc1".
void rand_augment(const Canvas& canvas, double magnitude, image::Filter filter, const image::Colour& fill,
                  const RandomBits& choices, const RandomBits& noise) {
  if (choices.word[1] % 2 == 1) return;
  const auto edit = static_cast<Edit>(1 + uniform_to(static_cast<int>(Edit::kBrightenShadows) - 1, choices.word[0]));
  const double normal = std::sqrt(-2 * std::log(double{unit_interval(noise.word[0])})) *
                        std::cos(2 * std::numbers::pi * unit_interval(noise.word[1]));
  const double level = std::clamp(magnitude + normal / 2, 0.0, 10.0) / 10;
  const double either_way = choices.word[2] % 2 == 1 ? -level : level;
  double amount = std::max(0.1, 1 + either_way * 0.9);
  if (edit == Edit::kShearX || edit == Edit::kShearY) amount = either_way * 0.3;
  if (edit == Edit::kShiftX) amount = either_way * 0.45 * static_cast<double>(canvas.size.width);
  if (edit == Edit::kShiftY) amount = either_way * 0.45 * static_cast<double>(canvas.size.height);
  if (edit == Edit::kRotate) amount = either_way * 30;
  if (edit == Edit::kPosterize) amount = 4 - std::floor(level * 4);
  if (edit == Edit::kSolarize) amount = 256 - std::floor(level * 256);
  if (edit == Edit::kBrightenShadows) amount = level * 110;
  make_edit(canvas, edit, amount, filter, fill);
}

}  // namespace

void edit_randomly(const Canvas& canvas, const ImagePipeline& pipeline, const SampleRng& rng) {
  const Augmentation& augmentation = pipeline.augmentation;
  const image::Filter filter = pipeline.preprocessing.bicubic ? image::Filter::kBicubic : image::Filter::kBilinear;
  if (augmentation.vertical_flip && rng.draw(0).word[3] % 2 == 1) flip_vertically(canvas);
  if (!augmentation.jitter.empty()) jitter_colours(canvas, augmentation.jitter, rng);
  if (augmentation.trivial_augment) trivial_augment(canvas, filter, rng);

  image::Colour mean{};
  for (std::size_t channel = 0; channel < std::min(mean.size(), pipeline.pixel_mean.size()); ++channel)
    mean[channel] = static_cast<std::uint8_t>(std::lrint(255 * pipeline.pixel_mean[channel]));
  for (int64_t turn = 0; turn < augmentation.rand_augment_operations; ++turn) {
    rand_augment(canvas, augmentation.rand_augment_magnitude, filter, mean, rng.draw(kRandAugmentDraws + 2 * turn),
                 rng.draw(kRandAugmentDraws + 2 * turn + 1));
  }
}

image::Box random_erased_box(image::Size image, double probability, const SampleRng& rng) {
  constexpr int kAttempts = 10;
  if (unit_interval(rng.draw(kEraseDraws).word[0]) >= probability) return {};
  for (int attempt = 1; attempt <= kAttempts; ++attempt) {
    const RandomBits bits = rng.draw(kEraseDraws + attempt);
    const double area =
        static_cast<double>(image.height * image.width) * std::lerp(0.02, 0.33, double{unit_interval(bits.word[0])});
    const double aspect = std::exp(std::lerp(std::log(0.3), std::log(3.3), double{unit_interval(bits.word[1])}));
    const image::Size size{std::llround(std::sqrt(area * aspect)), std::llround(std::sqrt(area / aspect))};
    if (size.height >= image.height || size.width >= image.width) continue;
    return {uniform_to(image.height - size.height, bits.word[2]), uniform_to(image.width - size.width, bits.word[3]),
            size};
  }
  return {};
}

}  // namespace lockstep
