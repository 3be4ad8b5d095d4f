#include "data/images_in_memory.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <unordered_set>

#include "data/images.h"
#include "data/splits.h"

namespace lockstep {
namespace {

class ImagesInMemory final : public ImageDataset {
 public:
  ImagesInMemory(LabelledPixels images, const ImagePipeline& pipeline, bool resamples)
      : ImageDataset(pipeline), images_(std::move(images)), resamples_(resamples) {}

  int64_t size() const override { return std::ssize(images_.labels); }
  std::int32_t label(int64_t index) const override { return images_.labels[index]; }

 private:
  void render(int64_t index, const ChooseView& choose_view, std::span<std::byte> input) const override {
    const Shape& shape = images_.image_shape;
    const auto pixels = std::as_bytes(std::span(images_.pixels)).subspan(index * shape.elements(), shape.elements());
    const image::Size size{shape[0], shape[1]};
    const image::View view = choose_view(size);
    if (resamples_) {
      std::vector<std::byte> rgb(3 * shape.rows());
      for (std::size_t at = 0; at < rgb.size(); ++at) rgb[at] = pixels[shape.back() == 1 ? at / 3 : at];
      image::render_pixels(rgb, size, view, input);
    } else {
      shift(pixels, view, input);
    }
  }

  /// Applies a view that only shifts and mirrors the image. This works for any number of channels.
  void shift(std::span<const std::byte> pixels, const image::View& view, std::span<std::byte> input) const {
    const auto [height, width] = view.resized;
    const int64_t channels = images_.image_shape.back();
    const int64_t first = std::clamp<int64_t>(-view.window.left, 0, width);
    const int64_t end = std::clamp<int64_t>(width - view.window.left, 0, width);
    std::ranges::fill(input, std::byte{});
    for (int64_t row = std::max<int64_t>(0, -view.window.top); row < std::min(height, height - view.window.top);
         ++row) {
      const int64_t run = view.flip ? 1 : end - first;
      for (int64_t column = first; column < end; column += run) {
        std::memcpy(&input[(row * width + (view.flip ? width - 1 - column : column)) * channels],
                    &pixels[((row + view.window.top) * width + column + view.window.left) * channels], run * channels);
      }
    }
  }

  LabelledPixels images_;
  bool resamples_;
};

/// Measures each channel's mean and deviation, to four decimals so that they read well in a config. If the model and
/// the images differ in their channels, every channel gets the statistics of all channels together.
void measure_pixels(const LabelledPixels& images, Data& data) {
  const auto rounded = [](double value) { return std::round(value / 255 * 1e4) / 1e4; };
  const int64_t channels = data.layout.type_of(field::kImage).shape.back();
  const int64_t stride = channels == images.image_shape.back() ? channels : 1;
  const double count = static_cast<double>(images.pixels.size()) / static_cast<double>(stride);
  for (int64_t channel = 0; channel < channels; ++channel) {
    int64_t sum = 0;
    int64_t squares = 0;
    for (int64_t at = channel % stride; at < std::ssize(images.pixels); at += stride) {
      const int64_t pixel = images.pixels[at];
      sum += pixel;
      squares += pixel * pixel;
    }
    const double mean = static_cast<double>(sum) / count;
    data.images.pixel_mean.push_back(rounded(mean));
    data.images.pixel_deviation.push_back(
        rounded(std::sqrt(std::max(1.0, static_cast<double>(squares) / count - mean * mean))));
  }
}

std::string_view image_at(const LabelledPixels& images, int64_t index) {
  const int64_t bytes = images.image_shape.elements();
  return {reinterpret_cast<const char*>(&images.pixels[index * bytes]), static_cast<std::size_t>(bytes)};
}

/// How many images of `eval` are in `train` too.
int64_t count_identical(const LabelledPixels& train, const LabelledPixels& eval) {
  std::unordered_multiset<std::string_view> unmatched;
  for (int64_t index = 0; index < std::ssize(eval.labels); ++index) unmatched.insert(image_at(eval, index));
  for (int64_t index = 0; index < std::ssize(train.labels) && !unmatched.empty(); ++index)
    unmatched.erase(image_at(train, index));
  return std::ssize(eval.labels) - std::ssize(unmatched);
}

}  // namespace

Data data_in_memory(LabelledPixels train, LabelledPixels eval, const ImagePipeline& pipeline) {
  Data data{.classes = 2, .memory_bytes = train.bytes() + eval.bytes()};
  ImagePipeline complete = complete_pipeline(pipeline, train.image_shape, /*usual_crop_fraction=*/1, data);
  const bool resamples = data.layout.type_of(field::kImage).shape != train.image_shape ||
                         data.eval_layout().type_of(field::kImage).shape != train.image_shape ||
                         complete.preprocessing.crop_fraction != 1 || complete.augmentation.resized_crop;
  if (resamples) {
    for (const Shape& shape : {train.image_shape, data.layout.type_of(field::kImage).shape})
      require_grey_or_rgb(shape.back());
  }
  measure_pixels(train, data);
  if (complete.pixel_mean.empty()) complete.pixel_mean = data.images.pixel_mean;
  for (const LabelledPixels* images : {&train, &eval}) {
    for (const int64_t label : images->labels) data.classes = std::max(data.classes, label + 1);
    data.digest.add(std::as_bytes(std::span(images->pixels)));
    data.digest.add(std::as_bytes(std::span(images->labels)));
  }
  data.leak = describe_leak(count_identical(train, eval), std::ssize(eval.labels), "image");
  data.train = std::make_unique<ImagesInMemory>(std::move(train), complete, resamples);
  warn_of_flat_images(*data.train, data.eval_layout(), data.train->size());
  if (!eval.labels.empty())
    data.eval_sets = only_set(std::make_unique<ImagesInMemory>(std::move(eval), complete, resamples));
  return data;
}

}  // namespace lockstep
