#include "data/images.h"

namespace lockstep {

void ImageDataset::read(int64_t index, std::span<std::byte> input, std::span<std::int32_t> labels) const {
  labels[0] = render(
      index, [&](image::Size size) { return central_view(size, pipeline_.preprocessing); }, input);
}

void ImageDataset::read_augmented(int64_t index, const Chance& chance, std::span<std::byte> input,
                                  std::span<std::int32_t> labels) const {
  labels[0] = render(
      index, [&](image::Size size) { return random_view(size, pipeline_, chance); }, input);
}

void ImageDataset::render_file(std::string_view file, const ChooseView& choose_view, std::span<std::byte> input) const {
  const auto bytes = std::as_bytes(std::span(file));
  through_rgb(input, [&](std::span<std::byte> rgb) { image::render(bytes, choose_view(image::measure(bytes)), rgb); });
}

void ImageDataset::through_rgb(std::span<std::byte> input,
                               const std::function<void(std::span<std::byte>)>& fill_rgb) const {
  if (pipeline_.preprocessing.channels == 3) return fill_rgb(input);
  std::vector<std::uint8_t> rgb(3 * input.size());
  fill_rgb(std::as_writable_bytes(std::span(rgb)));
  // ITU-R 601's luma in 16-bit fixed point, as Pillow has it. Grey stays as it is.
  for (std::size_t at = 0; at < input.size(); ++at) {
    input[at] =
        static_cast<std::byte>((19595 * rgb[3 * at] + 38470 * rgb[3 * at + 1] + 7471 * rgb[3 * at + 2] + 32768) >> 16);
  }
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
