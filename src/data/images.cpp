#include "data/images.h"

namespace lockstep {

void ImageDataset::read(int64_t index, std::span<std::byte> input, std::span<std::int32_t> labels) const {
  labels[0] = label(index);
  render(
      index, [&](image::Size size) { return central_view(size, pipeline_.preprocessing); }, input);
}

void ImageDataset::read_augmented(int64_t index, const Chance& chance, std::span<std::byte> input,
                                  std::span<std::int32_t> labels) const {
  labels[0] = label(index);
  render(
      index, [&](image::Size size) { return random_view(size, pipeline_, chance); }, input);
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
  if (!preprocessing.channels) preprocessing.channels = usual[2];
  if (!preprocessing.crop_fraction) {
    preprocessing.crop_fraction = preprocessing.resize == Preprocessing::Resize::kStretch ? 1 : usual_crop_fraction;
  }
  data.layout = {{DType::kU8, {preprocessing.size[0], preprocessing.size[1], *preprocessing.channels}}, {}};
  data.completions.push_back({"model.crop_fraction", fmt::to_string(*preprocessing.crop_fraction)});
  return pipeline;
}

void require_grey_or_rgb(int64_t channels) {
  if (channels == 1 || channels == 3) return;
  refuse("only grey and RGB images can be decoded, resized or converted, so model.channels must be 1 or 3, got {}",
         channels);
}

}  // namespace lockstep
