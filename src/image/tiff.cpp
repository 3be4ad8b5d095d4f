#include <tiffio.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <mutex>

#include "image/decoder.h"
#include "lockstep/core/error.h"

namespace lockstep::image {
namespace {

/// libtiff's last error on this thread. libtiff has one handler for the process, and calls it on the failing thread.
thread_local std::array<char, 256> tiff_message;

/// A file in memory, as libtiff's callbacks see it.
struct TiffSource {
  std::string_view bytes;
  toff_t position = 0;

  static tmsize_t read(thandle_t handle, void* destination, tmsize_t count) {
    auto& self = *static_cast<TiffSource*>(handle);
    if (self.position >= self.bytes.size()) return 0;
    const std::size_t copied = self.bytes.copy(static_cast<char*>(destination), count, self.position);
    self.position += copied;
    return static_cast<tmsize_t>(copied);
  }

  static toff_t seek(thandle_t handle, toff_t offset, int whence) {
    auto& self = *static_cast<TiffSource*>(handle);
    return self.position = offset + (whence == SEEK_SET ? 0 : whence == SEEK_CUR ? self.position : self.bytes.size());
  }

  static toff_t size(thandle_t handle) { return static_cast<TiffSource*>(handle)->bytes.size(); }
};

/// Decodes a TIFF's first page. Grey and RGB are read sample by sample; libtiff converts all other colour spaces.
class TiffDecoder final : public Decoder {
 public:
  explicit TiffDecoder(std::string_view file) : source_{file} {
    static std::once_flag handlers;
    std::call_once(handlers, [] {
      TIFFSetWarningHandler(nullptr);
      TIFFSetErrorHandler([](const char* /*module*/, const char* format, va_list arguments) {
        std::vsnprintf(tiff_message.data(), tiff_message.size(), format, arguments);
      });
    });
    tiff_message = {};
    tiff_.reset(TIFFClientOpen(
        "the file", "rm", &source_, TiffSource::read, [](thandle_t, void*, tmsize_t) -> tmsize_t { return -1; },
        TiffSource::seek, [](thandle_t) { return 0; }, TiffSource::size, nullptr, nullptr));
    require(tiff_ != nullptr);
    size_ = {tag<std::uint32_t>(TIFFTAG_IMAGELENGTH), tag<std::uint32_t>(TIFFTAG_IMAGEWIDTH)};
    bits_ = tag<std::uint16_t>(TIFFTAG_BITSPERSAMPLE);
    if (std::min(size_.height, size_.width) < 1 || std::max(size_.height, size_.width) > INT32_MAX)
      refuse_damaged("its size makes no sense");
    if (tag<std::uint16_t>(TIFFTAG_SAMPLEFORMAT) != SAMPLEFORMAT_UINT || (bits_ > 8 && !has_plain_samples())) {
      refuse(
          "it is a TIFF whose samples are not unsigned and of up to 8 bits, or grey or RGB of 16; convert it with "
          "ImageMagick's `mogrify -auto-level -depth 16 -format png`");
    }
    // A tile may extend beyond the image, but its size is bounded so that a small image cannot demand unlimited memory.
    if (block_bytes() < 1 || block_bytes() / 16 > size_.height * size_.width + kMebibyte)
      refuse_damaged("its strips or tiles make no sense");
  }

  Size size() const override { return size_; }
  Orientation orientation() const override { return orientation_of_tag(tag<std::uint16_t>(TIFFTAG_ORIENTATION)); }
  int64_t working_bytes() const override { return 9 * size_.height * size_.width + block_bytes(); }
  bool has_16_bits() const override { return bits_ == 16; }

  Pixels decode(const Box& box) override {
    if (has_plain_samples()) return read_samples<std::uint8_t>().narrow(box, kFullWhiteLevel);
    Pixels pixels(box.size);
    DeepPixels room(size_, /*channels=*/2);  // Four bytes a pixel.
    auto* raster = reinterpret_cast<std::uint32_t*>(room.row(0));
    require(TIFFReadRGBAImageOriented(tiff_.get(), size_.width, size_.height, raster,
                                      tag<std::uint16_t>(TIFFTAG_ORIENTATION), /*stop on an error*/ 1) != 0);
    for (int64_t y = 0; y < box.size.height; ++y) {
      for (int64_t x = 0; x < box.size.width; ++x) {
        std::memcpy(pixels.row(y) + x * kChannels, &raster[(box.top + y) * size_.width + box.left + x], kChannels);
      }
    }
    return pixels;
  }

  DeepPixels decode_deep() override { return read_samples<std::uint16_t>(); }

 private:
  static void require(bool succeeded) {
    if (!succeeded) refuse_damaged(tiff_message[0] != 0 ? tiff_message.data() : "its pixels cannot be decoded");
  }

  template <class T>
  T tag(ttag_t name) const {
    T value = 0;
    TIFFGetFieldDefaulted(tiff_.get(), name, &value);
    return value;
  }

  int photometric() const { return tag<std::uint16_t>(TIFFTAG_PHOTOMETRIC); }
  int64_t colours() const { return photometric() == PHOTOMETRIC_RGB ? kChannels : 1; }
  int64_t samples() const { return tag<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL); }
  bool is_tiled() const { return TIFFIsTiled(tiff_.get()) != 0; }
  int64_t block_bytes() const { return is_tiled() ? TIFFTileSize(tiff_.get()) : TIFFStripSize(tiff_.get()); }

  /// Whether the samples are 8- or 16-bit grey or RGB. Refuses grey with extra non-alpha samples: a multi-band image.
  bool has_plain_samples() const {
    const bool is_grey = photometric() == PHOTOMETRIC_MINISBLACK || photometric() == PHOTOMETRIC_MINISWHITE;
    if (is_grey && samples() > (has_alpha() ? 2 : 1))
      refuse("it is a TIFF of {} bands; save one or three of them as grey or RGB", samples());
    return (bits_ == 8 || bits_ == 16) && (is_grey || photometric() == PHOTOMETRIC_RGB) && samples() >= colours();
  }

  /// The EXTRASAMPLE_* kind of the first sample after the colours. An unspecified one may be infrared, for example.
  int extra_sample() const {
    std::uint16_t count = 0;
    const std::uint16_t* kinds = nullptr;
    TIFFGetField(tiff_.get(), TIFFTAG_EXTRASAMPLES, &count, &kinds);
    return count > 0 && samples() > colours() ? kinds[0] : EXTRASAMPLE_UNSPECIFIED;
  }
  bool has_alpha() const { return extra_sample() != EXTRASAMPLE_UNSPECIFIED; }

  /// Reads the image block by block. A block is a tile or a strip, of all samples or of one plane. 8-bit samples are
  /// scaled to the 16-bit range.
  template <class Sample>
  DeepPixels read_samples() {
    constexpr std::uint16_t kWidening = sizeof(Sample) == 1 ? 257 : 1;
    const int64_t channels = colours() + (has_alpha() ? 1 : 0);
    const bool in_planes = tag<std::uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
    const int64_t step = in_planes ? 1 : samples();
    const Size block = is_tiled() ? Size{tag<std::uint32_t>(TIFFTAG_TILELENGTH), tag<std::uint32_t>(TIFFTAG_TILEWIDTH)}
                                  : Size{tag<std::uint32_t>(TIFFTAG_ROWSPERSTRIP), size_.width};
    require(block.height > 0 && block.width > 0);
    DeepPixels pixels(size_, channels);
    DeepPixels room({1, ceil_div(block_bytes(), 2)}, 1);
    auto* stored = reinterpret_cast<Sample*>(room.row(0));
    for (int64_t plane = 0; plane < (in_planes ? channels : 1); ++plane) {
      for (int64_t top = 0; top < size_.height; top += block.height) {
        for (int64_t left = 0; left < size_.width; left += block.width) {
          const Size part = overlap({top, left, block}, {.size = size_}).size;
          require(read_block(top, left, plane, stored) >= part.height * block.width * step * int64_t{sizeof(Sample)});
          for (int64_t y = 0; y < part.height; ++y) {
            const Sample* from = stored + y * block.width * step;
            std::uint16_t* to = pixels.row(top + y) + left * channels + plane;
            for (int64_t x = 0; x < part.width; ++x, from += step, to += channels) {
              std::transform(from, from + std::min(step, channels), to,
                             [](Sample sample) { return sample * kWidening; });
            }
          }
        }
      }
    }
    straighten(pixels, channels);
    return pixels;
  }

  int64_t read_block(std::uint32_t top, std::uint32_t left, std::uint16_t plane, void* destination) const {
    TIFF* tiff = tiff_.get();
    return is_tiled()
               ? TIFFReadEncodedTile(tiff, TIFFComputeTile(tiff, left, top, 0, plane), destination, block_bytes())
               : TIFFReadEncodedStrip(tiff, TIFFComputeStrip(tiff, top, plane), destination, block_bytes());
  }

  /// Undoes premultiplied alpha, and the inversion of min-is-white grey.
  void straighten(DeepPixels& pixels, int64_t channels) const {
    const bool multiplied = extra_sample() == EXTRASAMPLE_ASSOCALPHA;
    const bool inverted = photometric() == PHOTOMETRIC_MINISWHITE;
    if (!multiplied && !inverted) return;
    const int64_t count = colours();
    for (std::uint16_t* pixel = pixels.row(0); pixel != pixels.row(size_.height); pixel += channels) {
      const int64_t alpha = multiplied ? std::max<int64_t>(1, pixel[count]) : kFullWhiteLevel;
      std::transform(pixel, pixel + count, pixel, [&](int64_t sample) {
        const int64_t level = std::min(sample * kFullWhiteLevel / alpha, kFullWhiteLevel);
        return inverted ? kFullWhiteLevel - level : level;
      });
    }
  }

  TiffSource source_;
  std::unique_ptr<TIFF, decltype(&TIFFClose)> tiff_{nullptr, TIFFClose};
  Size size_;
  int bits_ = 0;
};

}  // namespace

std::unique_ptr<Decoder> open_tiff(std::string_view file) { return std::make_unique<TiffDecoder>(file); }

}  // namespace lockstep::image
