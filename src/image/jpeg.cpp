#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>
#include <new>
#include <vector>

// libjpeg's headers need <cstdio> first, and this order.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "image/decoder.h"
#include "lockstep/core/error.h"

namespace lockstep::image {
namespace {

/// Encoders write about 10 scans. Each costs a pass over the whole image, yet may take only a few bytes of the file.
constexpr int kMaxScans = 100;
constexpr int kMetadataMarker = JPEG_APP0 + 1;
constexpr std::string_view kXmpPrefix = "http://ns.adobe.com/xap/1.0/";

/// CMYK JPEGs store each ink inverted, as 255 minus its value. Adobe writes them so, and Pillow assumes it for all.
void cmyk_to_rgb(const std::uint8_t* cmyk, int64_t width, std::uint8_t* rgb) {
  for (int64_t x = 0; x < width; ++x, cmyk += 4, rgb += kChannels) {
    for (int64_t channel = 0; channel < kChannels; ++channel) rgb[channel] = (cmyk[channel] * cmyk[3] + 127) / 255;
  }
}

class JpegDecoder final : public Decoder {
 public:
  explicit JpegDecoder(std::string_view file) : file_size_(std::ssize(file)) {
    info_.client_data = this;
    info_.err = jpeg_std_error(&errors_);
    errors_.error_exit = stop;
    errors_.emit_message = stop_if_pixels_are_lost;
    guarded([&] {
      jpeg_create_decompress(&info_);
      info_.progress = &progress_;
      jpeg_mem_src(&info_, reinterpret_cast<const unsigned char*>(file.data()), file.size());
      jpeg_save_markers(&info_, kMetadataMarker, 0xFFFF);
      jpeg_read_header(&info_, TRUE);
    });
    // Look for the end-of-image marker, because a decode that stops early would not notice truncation. Entropy-coded
    // data never contains the marker, and other data may follow it.
    const std::string_view scans = file.substr(file.size() - info_.src->bytes_in_buffer);
    if (scans.rfind("\xFF\xD9") == std::string_view::npos) refuse_cut_short();
  }

  Size size() const override { return {info_.image_height, info_.image_width}; }

  Orientation orientation() const override { return read_orientation(metadata(kExifPrefix), metadata(kXmpPrefix)); }

  /// libjpeg keeps all coefficients of a multi-scan file in memory at once.
  int64_t working_bytes() const override {
    const bool several_scans = info_.progressive_mode != 0 || info_.comps_in_scan < info_.num_components;
    return several_scans ? blocks() * int64_t{sizeof(JBLOCK)} : 0;
  }

  Pixels decode(const Box& box) override {
    check_that_the_blocks_fit();
    const bool cmyk = info_.num_components == 4;
    info_.out_color_space = cmyk ? JCS_CMYK : JCS_RGB;

    // Chroma is interpolated between neighbours, so the columns at the edge of a cropped decode come out differently.
    // A progressive file that lacks its last scans is smoothed over two more blocks, each of up to 32 pixels.
    const int64_t margin = info_.progressive_mode ? 72 : 8;
    JDIMENSION left = std::max<int64_t>(box.left - margin, 0);
    JDIMENSION width = std::min(box.left + box.size.width + margin, size().width) - left;
    guarded([&] {
      jpeg_start_decompress(&info_);
      jpeg_crop_scanline(&info_, &left, &width);  // Moves `left` back to the start of a block.
      jpeg_skip_scanlines(&info_, box.top);
    });

    Pixels pixels({box.size.height, width});
    std::vector<std::uint8_t> inks(cmyk ? 4 * width : 0);
    guarded([&] {
      for (int64_t y = 0; y < box.size.height; ++y) {
        JSAMPROW row = cmyk ? inks.data() : pixels.row(y);
        jpeg_read_scanlines(&info_, &row, 1);
        if (cmyk) cmyk_to_rgb(row, width, pixels.row(y));
      }
    });
    pixels.crop({0, box.left - left, box.size});
    return pixels;
  }

 private:
  /// Runs `calls` of libjpeg, which reports errors by longjmp. So `calls` must not own anything with a destructor.
  template <class Calls>
  void guarded(const Calls& calls) {
    if (setjmp(escape_) != 0) explain_stop();
    calls();
  }

  [[noreturn]] void explain_stop() {
    if (info_.input_scan_number > kMaxScans) refuse("it has more than {} scans; save it again", kMaxScans);
    if (errors_.msg_code == JWRN_JPEG_EOF) refuse_cut_short();
    if (errors_.msg_code == JERR_OUT_OF_MEMORY) throw std::bad_alloc();
    std::array<char, JMSG_LENGTH_MAX> message{};
    errors_.format_message(reinterpret_cast<j_common_ptr>(&info_), message.data());
    refuse("it cannot be decoded ({})", message.data());
  }

  [[noreturn]] static void stop(j_common_ptr info) {
    std::longjmp(static_cast<JpegDecoder*>(info->client_data)->escape_, 1);
  }

  /// Stops on the warnings after which libjpeg would invent pixels. Others, as for stray bytes, are harmless.
  static void stop_if_pixels_are_lost(j_common_ptr info, int /*level*/) {
    const int code = info->err->msg_code;
    if (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER || code == JWRN_MUST_RESYNC) stop(info);
  }

  static void limit_scans(j_common_ptr info) {
    if (reinterpret_cast<j_decompress_ptr>(info)->input_scan_number > kMaxScans) stop(info);
  }

  /// Refuses a header that claims more blocks than the file can hold. Huffman coding spends at least a bit on each 8 x
  /// 8 block. Arithmetic coding can spend less, but never notices that its data has run out, so it gets the same bound.
  /// Images too small to do harm are exempt.
  void check_that_the_blocks_fit() const {
    constexpr int64_t kHarmlessBlocks = 1 << 16;
    if (blocks() > std::max(8 * file_size_, kHarmlessBlocks)) refuse_too_few_bytes();
  }

  int64_t blocks() const {
    int64_t count = 0;
    for (const jpeg_component_info& component : std::span(info_.comp_info, info_.num_components)) {
      count += int64_t{component.width_in_blocks} * component.height_in_blocks;
    }
    return count;
  }

  /// The first segment that begins with `prefix`, if any.
  std::string_view metadata(std::string_view prefix) const {
    for (jpeg_saved_marker_ptr marker = info_.marker_list; marker != nullptr; marker = marker->next) {
      const std::string_view segment(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (segment.starts_with(prefix)) return segment;
    }
    return {};
  }

  int64_t file_size_;
  std::jmp_buf escape_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{.progress_monitor = limit_scans};
  jpeg_decompress_struct info_{};
  /// Destroys info_. As a member, it does so even when the constructor throws.
  std::unique_ptr<jpeg_decompress_struct, decltype(&jpeg_destroy_decompress)> cleanup_{&info_, jpeg_destroy_decompress};
};

}  // namespace

std::unique_ptr<Decoder> open_jpeg(std::string_view file) { return std::make_unique<JpegDecoder>(file); }

}  // namespace lockstep::image
