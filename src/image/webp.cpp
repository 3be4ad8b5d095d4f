#include <webp/decode.h>
#include <webp/demux.h>

#include "image/decoder.h"

namespace lockstep::image {
namespace {

/// Decodes a WebP image, or the first frame of an animation.
class WebpDecoder final : public Decoder {
 public:
  explicit WebpDecoder(std::string_view file) {
    const WebPData data{reinterpret_cast<const std::uint8_t*>(file.data()), file.size()};
    WebPDemuxState state = WEBP_DEMUX_PARSE_ERROR;
    demuxer_.reset(WebPDemuxPartial(&data, &state));
    if (state == WEBP_DEMUX_PARSE_ERROR) refuse_damaged("its chunks are malformed");
    if (state != WEBP_DEMUX_DONE) refuse_cut_short();
  }

  Size size() const override {
    return {WebPDemuxGetI(demuxer_.get(), WEBP_FF_CANVAS_HEIGHT), WebPDemuxGetI(demuxer_.get(), WEBP_FF_CANVAS_WIDTH)};
  }

  Orientation orientation() const override { return read_orientation(chunk("EXIF"), chunk("XMP ")); }

  /// A lossless image is first decoded whole, to four bytes a pixel, and the result has room for alpha.
  int64_t working_bytes() const override { return 5 * size().height * size().width; }

  Pixels decode(const Box& box) override {
    WebPIterator frame{};
    const std::unique_ptr<WebPIterator, decltype(&WebPDemuxReleaseIterator)> release(&frame, WebPDemuxReleaseIterator);
    if (WebPDemuxGetFrame(demuxer_.get(), 1, &frame) == 0) refuse_damaged("it has no frame");

    // Decode the whole frame, because libwebp's own cropping changes the chroma at the edges.
    Pixels pixels = room_for_alpha({frame.height, frame.width});
    const auto decode_into = frame.has_alpha != 0 ? WebPDecodeRGBAInto : WebPDecodeRGBInto;
    if (decode_into(frame.fragment.bytes, frame.fragment.size, pixels.row(0), frame.height * pixels.stride(),
                    static_cast<int>(pixels.stride())) == nullptr) {
      refuse_damaged("its pixels cannot be decoded");
    }
    if (frame.has_alpha != 0) lay_on_white(pixels);
    if (pixels.size() == size()) {
      pixels.crop(box);
      return pixels;
    }
    // An animation's frame may cover only part of the canvas. The rest is transparent, and so becomes white, or is
    // black if the file has no alpha.
    const std::uint8_t ground = (WebPDemuxGetI(demuxer_.get(), WEBP_FF_FORMAT_FLAGS) & ALPHA_FLAG) != 0 ? 255 : 0;
    Pixels canvas(box.size);
    paste(pixels, frame.y_offset - box.top, frame.x_offset - box.left, box.size, ground, canvas.row(0),
          canvas.stride());
    return canvas;
  }

 private:
  /// The content of the first chunk of this type, if any. The view points into the file, and so outlives the iterator.
  std::string_view chunk(const char* type) const {
    WebPChunkIterator found{};
    if (WebPDemuxGetChunk(demuxer_.get(), type, 1, &found) == 0) return {};
    const std::string_view content(reinterpret_cast<const char*>(found.chunk.bytes), found.chunk.size);
    WebPDemuxReleaseChunkIterator(&found);
    return content;
  }

  std::unique_ptr<WebPDemuxer, decltype(&WebPDemuxDelete)> demuxer_{nullptr, WebPDemuxDelete};
};

}  // namespace

std::unique_ptr<Decoder> open_webp(std::string_view file) { return std::make_unique<WebpDecoder>(file); }

}  // namespace lockstep::image
