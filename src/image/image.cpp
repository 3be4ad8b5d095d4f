#include "lockstep/image/image.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "image/decoder.h"
#include "image/resize.h"
#include "lockstep/core/error.h"

namespace lockstep::image {
namespace {

std::string_view as_text(std::span<const std::byte> file) {
  return {reinterpret_cast<const char*>(file.data()), file.size()};
}

void check_view(const View& view, Size image, int64_t output_bytes) {
  const auto is_empty = [](Size size) { return size.height < 1 || size.width < 1; };
  if (is_empty(view.crop.size) || is_empty(view.resized) || is_empty(view.window.size)) {
    fail("a view's crop, resized image and window must each have a pixel");
  }
  if (overlap(view.crop, {.size = image}) != view.crop) {
    fail("a crop must lie within the {} x {} image, got {} x {} at ({}, {})", image.width, image.height,
         view.crop.size.width, view.crop.size.height, view.crop.left, view.crop.top);
  }
  const int64_t needed = view.window.size.height * view.window.size.width * (view.grey ? 1 : kChannels);
  if (output_bytes != needed) fail("a view's window takes {} bytes, got room for {}", needed, output_bytes);
}

/// Pixels are rounded between the two resize passes, so their order affects the result. Pillow 13 does the vertical
/// pass first if the image loses rows, and more than twice as many rows as columns.
bool is_vertical_first(const View& view) {
  const int64_t rows_lost = view.crop.size.height - view.resized.height;
  const int64_t columns_lost = view.crop.size.width - view.resized.width;
  return rows_lost > std::max<int64_t>(2 * columns_lost, 0);
}

/// Renders the part `visible` of the resized crop, mirrored if view.flip is set.
Pixels render_part(Decoder& decoder, Orientation orientation, const View& view, const Box& visible) {
  const Box& crop = view.crop;
  const Taps rows =
      make_taps(view.filter, crop.size.height, view.resized.height, visible.top, visible.size.height, false);
  const Taps columns =
      make_taps(view.filter, crop.size.width, view.resized.width, visible.left, visible.size.width, view.flip);

  const Box needed{crop.top + rows.offset, crop.left + columns.offset, {rows.extent, columns.extent}};
  const Box stored = stored_box(needed, decoder.size(), orientation);
  Pixels source =
      decoder.has_16_bits() ? decoder.decode_deep().narrow(stored, view.white_level) : decoder.decode(stored);
  source = make_upright(std::move(source), orientation);
  if (view.grey) make_grey(source);

  const Passes passes = fastest_passes();
  if (is_vertical_first(view)) return passes.horizontal(passes.vertical(source, rows), columns);
  return passes.vertical(passes.horizontal(source, columns), rows);
}

void render_with(Decoder& decoder, const View& view, std::span<std::byte> output) {
  const Orientation orientation = decoder.orientation();
  check_view(view, upright_size(decoder.size(), orientation), std::ssize(output));

  const Box& window = view.window;
  const Box visible = overlap(window, {.size = view.resized});
  if (visible.size == Size{}) {
    std::ranges::fill(output, std::byte{0});
    return;
  }
  int64_t left = visible.left - window.left;
  if (view.flip) left = window.size.width - left - visible.size.width;
  std::vector<std::byte> three_greys(view.grey ? kChannels * output.size() : 0);
  paste(render_part(decoder, orientation, view, visible), visible.top - window.top, left, window.size, /*ground=*/0,
        reinterpret_cast<std::uint8_t*>(view.grey ? three_greys.data() : output.data()), window.size.width * kChannels);
  for (std::size_t at = 0; at < three_greys.size() / kChannels; ++at) output[at] = three_greys[at * kChannels];
}

class PlainPixels final : public Decoder {
 public:
  PlainPixels(std::span<const std::byte> rgb, Size size) : rgb_(rgb), size_(size) {}

  Size size() const override { return size_; }
  Orientation orientation() const override { return {}; }

  Pixels decode(const Box& box) override {
    Pixels part(box.size);
    for (int64_t y = 0; y < box.size.height; ++y) {
      std::memcpy(part.row(y), &rgb_[((box.top + y) * size_.width + box.left) * kChannels], box.size.width * kChannels);
    }
    return part;
  }

 private:
  std::span<const std::byte> rgb_;
  Size size_;
};

}  // namespace

Header measure(std::span<const std::byte> file) {
  const std::unique_ptr<Decoder> decoder = open(as_text(file));
  // At the peak, the decoded pixels are in memory with one of: their upright copy, the output of the first resize pass,
  // or the decoder's working memory.
  const int64_t pixel_bytes = decoder->size().height * decoder->size().width * kChannels;
  return {upright_size(decoder->size(), decoder->orientation()),
          pixel_bytes + std::max(pixel_bytes, decoder->working_bytes()), decoder->has_16_bits()};
}

int64_t white_level(std::span<const std::byte> file) { return open(as_text(file))->decode_deep().white_level(); }

void render(std::span<const std::byte> file, const View& view, std::span<std::byte> output) {
  render_with(*open(as_text(file)), view, output);
}

void render_pixels(std::span<const std::byte> pixels, Size size, const View& view, std::span<std::byte> output) {
  PlainPixels decoder(pixels, size);
  render_with(decoder, view, output);
}

}  // namespace lockstep::image
