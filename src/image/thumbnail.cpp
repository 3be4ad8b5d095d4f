#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <vector>

// libjpeg's header needs <cstdio> before it.
#include <jpeglib.h>

#include "image/pixels.h"
#include "lockstep/image/edits.h"

namespace lockstep::image {
namespace {

std::string encode_jpeg(const Canvas& rgb) {
  constexpr int kQuality = 85;
  jpeg_error_mgr errors{};
  jpeg_compress_struct encoder{.err = jpeg_std_error(&errors)};
  jpeg_create_compress(&encoder);
  const std::unique_ptr<jpeg_compress_struct, void (*)(j_compress_ptr)> owner(&encoder, jpeg_destroy_compress);
  unsigned char* file = nullptr;
  unsigned long bytes = 0;  // NOLINT(google-runtime-int): libjpeg's type.
  jpeg_mem_dest(&encoder, &file, &bytes);
  encoder.image_height = rgb.size.height;
  encoder.image_width = rgb.size.width;
  encoder.input_components = kChannels;
  encoder.in_color_space = JCS_RGB;
  jpeg_set_defaults(&encoder);
  jpeg_set_quality(&encoder, kQuality, TRUE);
  jpeg_start_compress(&encoder, TRUE);
  for (int64_t y = 0; y < rgb.size.height; ++y) {
    JSAMPROW row = rgb.row(y).data();
    jpeg_write_scanlines(&encoder, &row, 1);
  }
  jpeg_finish_compress(&encoder);
  const std::unique_ptr<unsigned char, void (*)(void*)> written(file, std::free);
  return {reinterpret_cast<const char*>(written.get()), bytes};
}

}  // namespace

std::string jpeg_thumbnail(const Canvas& canvas, int64_t longest_side) {
  const auto [height, width] = canvas.size;
  std::vector<std::uint8_t> rgb(height * width * kChannels);
  for (int64_t at = 0; at < std::ssize(rgb); ++at)
    rgb[at] = canvas.bytes[at / kChannels * canvas.channels + (canvas.channels >= kChannels ? at % kChannels : 0)];

  const auto reduced = [&, longest = std::max({height, width, longest_side})](int64_t side) {
    return std::max<int64_t>(1, side * longest_side / longest);
  };
  const Size size{reduced(height), reduced(width)};
  std::vector<std::byte> small(size.height * size.width * kChannels);
  render_pixels(std::as_bytes(std::span(rgb)), canvas.size,
                {.crop = {.size = canvas.size}, .resized = size, .window = {.size = size}}, small);
  return encode_jpeg({small, size});
}

}  // namespace lockstep::image
