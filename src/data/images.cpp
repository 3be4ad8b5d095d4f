#include "data/images.h"

#include "lockstep/core/activity.h"
#include "lockstep/core/log.h"
#include "lockstep/data/order.h"

namespace lockstep {

// A negative label would mark the row as padding. An image that has no label has its targets to say so.
void ImageDataset::put_label(int64_t index, const Sample& sample) const {
  sample.get<std::int32_t>(field::kLabels)[0] = std::max(label(index), 0);
}

void ImageDataset::read(int64_t index, const Sample& sample) const {
  put_label(index, sample);
  render(
      index, [&](image::Size size) { return central_view(size, evaluated_); }, sample.bytes(field::kImage));
}

void ImageDataset::read_augmented(int64_t index, const SampleRng& rng, const Sample& sample) const {
  put_label(index, sample);
  render(
      index, [&](image::Size size) { return random_view(size, pipeline_, rng); }, sample.bytes(field::kImage));
  const image::Size size{pipeline_.preprocessing.size[0], pipeline_.preprocessing.size[1]};
  edit_randomly({sample.bytes(field::kImage), size}, pipeline_, rng);
  if (pipeline_.augmentation.erase_probability == 0) return;
  const image::Box box = random_erased_box(size, pipeline_.augmentation.erase_probability, rng);
  std::ranges::copy(std::array{box.top, box.left, box.size.height, box.size.width},
                    sample.get<std::int32_t>(field::kErased).begin());
}

void ImageDataset::render_file(std::string_view file, DecodingMemory& memory, const ChooseView& choose_view,
                               std::span<std::byte> input) {
  const auto bytes = std::as_bytes(std::span(file));
  const image::Header header = image::measure(bytes);
  const DecodingMemory::Room room(memory, std::ssize(file), header.memory_bytes);
  image::render(bytes, choose_view(header.size), input);
}

ImagePipeline complete_pipeline(ImagePipeline pipeline, const Shape& usual, double usual_crop_fraction, Data& data) {
  Preprocessing& preprocessing = pipeline.preprocessing;
  if (preprocessing.size.empty()) preprocessing.size = {usual[0], usual[1]};
  // Training's size decides between cropping and stretching, for evaluation too.
  if (preprocessing.resize == Preprocessing::Resize::kAuto)
    preprocessing.resize = preprocessing.stretches() ? Preprocessing::Resize::kStretch : Preprocessing::Resize::kCrop;
  if (!preprocessing.channels) preprocessing.channels = usual[2];
  if (!preprocessing.crop_fraction) {
    preprocessing.crop_fraction = preprocessing.stretches() ? 1 : usual_crop_fraction;
  }
  data.layout = SampleLayout::of_image({preprocessing.size[0], preprocessing.size[1], *preprocessing.channels});
  const std::vector<int64_t> evaluated = preprocessing.for_evaluation().size;
  data.other_eval_layout = SampleLayout::of_image({evaluated[0], evaluated[1], *preprocessing.channels});
  data.layout.mixing = pipeline.mixing;
  if (pipeline.augmentation.erase_probability > 0) data.layout.fields.push_back({field::kErased, i32({4})});
  data.images.erases_with_noise = pipeline.augmentation.erases_with_noise;
  if (pipeline.augmentation.edits_colours()) require_grey_or_rgb(*preprocessing.channels);
  data.completions.push_back({"model.crop_fraction", *preprocessing.crop_fraction});
  return pipeline;
}

void warn_of_flat_images(const Dataset& images, const SampleLayout& eval_layout, int64_t most_looks) {
  constexpr int64_t kUsualLooks = 64;
  const int64_t looks = std::min({images.size(), most_looks, kUsualLooks});
  SampleBuffer buffer(eval_layout, 1);
  const std::span pixels = buffer.all<std::byte>(field::kImage);
  int64_t flat = 0;
  for (int64_t look = 0; look < looks; ++look) {
    activity::pulse();
    try {
      images.read(sample_at(look, images.size(), /*seed=*/0), buffer.row(0));
    } catch (const Error&) {
      continue;  // The error is reported when the image is loaded.
    }
    flat += std::equal(pixels.begin() + eval_layout.type_of(field::kImage).shape.back(), pixels.end(), pixels.begin())
                ? 1
                : 0;
  }
  if (flat < 2 || flat * 16 < looks) return;
  log::warn(
      "{} of the {} images that were looked at are one flat colour as the model sees them; check how they were saved, "
      "and for 16 bits data.white_level",
      flat, looks);
}

void require_grey_or_rgb(int64_t channels) {
  if (channels == 1 || channels == 3) return;
  refuse("only grey and RGB images can be decoded, resized or converted, so model.channels must be 1 or 3, got {}",
         channels);
}

}  // namespace lockstep
