#include "lockstep/data/views.h"

#include <algorithm>
#include <cmath>

namespace lockstep {
namespace {

using image::Box, image::Size, image::View;

constexpr double kWidestAspect = 4.0 / 3;
constexpr int kCropAttempts = 10;

/// Inception's crop (Szegedy et al. 2015), as torchvision draws it.
Box random_crop(Size image, double min_area, const SampleRng& rng) {
  const auto height = static_cast<double>(image.height);
  const auto width = static_cast<double>(image.width);
  for (int attempt = 1; attempt <= kCropAttempts; ++attempt) {
    const RandomBits bits = rng.draw(attempt);
    const double area = height * width * std::lerp(min_area, 1.0, double{unit_interval(bits.word[0])});
    const double aspect = std::pow(kWidestAspect, 2.0 * unit_interval(bits.word[1]) - 1);
    const Size size{std::llround(std::sqrt(area / aspect)), std::llround(std::sqrt(area * aspect))};
    if (size.height < 1 || size.height > image.height || size.width < 1 || size.width > image.width) continue;
    return {uniform_to(image.height - size.height, bits.word[2]), uniform_to(image.width - size.width, bits.word[3]),
            size};
  }
  const Size largest{std::llround(std::min(height, width * kWidestAspect)),
                     std::llround(std::min(width, height * kWidestAspect))};
  return {(image.height - largest.height) / 2, (image.width - largest.width) / 2, largest};
}

}  // namespace

View central_view(Size image, const Preprocessing& preprocessing) {
  using Resize = Preprocessing::Resize;
  const Size input{preprocessing.size[0], preprocessing.size[1]};
  Size resized{preprocessing.before_crop(input.height), preprocessing.before_crop(input.width)};
  if (!preprocessing.stretches()) {
    resized = {std::max(resized.height, resized.width * image.height / image.width),
               std::max(resized.width, resized.height * image.width / image.height)};
  }
  const auto half = [&](int64_t margin) {
    const double exact = static_cast<double>(margin) / 2;  // Negative where the image is padded.
    if (preprocessing.resize != Resize::kTimmCrop) return std::llround(std::floor(exact));
    return std::llrint(exact);
  };
  return {.crop = {0, 0, image},
          .resized = resized,
          .window = {half(resized.height - input.height), half(resized.width - input.width), input},
          .filter = preprocessing.bicubic ? image::Filter::kBicubic : image::Filter::kBilinear,
          .grey = preprocessing.channels == 1,
          .white_level = preprocessing.white_level.value_or(image::kFullWhiteLevel)};
}

View random_view(Size image, const ImagePipeline& pipeline, const SampleRng& rng) {
  const Augmentation& augmentation = pipeline.augmentation;
  const RandomBits bits = rng.draw(0);
  View view = central_view(image, pipeline.preprocessing);
  if (augmentation.resized_crop) {
    view.crop = random_crop(image, augmentation.min_crop_area, rng);
    view.resized = view.window.size;
    view.window = {0, 0, view.resized};
  }
  if (augmentation.pad_crop) {
    view.window.top += uniform_to(2 * augmentation.padding, bits.word[0]) - augmentation.padding;
    view.window.left += uniform_to(2 * augmentation.padding, bits.word[1]) - augmentation.padding;
  }
  view.flip = augmentation.flip && bits.word[2] % 2 == 1;
  return view;
}

}  // namespace lockstep
