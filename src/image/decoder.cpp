#include "image/decoder.h"

#include <algorithm>
#include <array>

#include "lockstep/core/error.h"
#include "lockstep/core/units.h"

namespace lockstep::image {
namespace {

using namespace std::string_view_literals;

struct Signature {
  std::size_t offset;
  std::string_view bytes;
  std::string_view kind;
};

constexpr auto kUnreadKinds = std::to_array<Signature>({
    {4, "ftyphei", "a HEIC"},
    {4, "ftyphev", "a HEIC"},
    {4, "ftypavi", "an AVIF"},
    {4, "ftypmif1", "a HEIC or AVIF"},
    {4, "ftypmsf1", "a HEIC or AVIF"},
    {0, "GIF8", "a GIF"},
    {4, "jP  ", "a JPEG 2000"},
    {4, "JXL ", "a JPEG XL"},
    {0, "\xFF\x0A", "a JPEG XL"},
});

bool has_at(std::string_view file, std::size_t offset, std::string_view bytes) {
  return offset <= file.size() && file.substr(offset).starts_with(bytes);
}

bool is_html(std::string_view file) {
  const std::string_view head = file.substr(0, 512);
  const auto same_letter = [](char any, char lower) { return any == lower || any == lower - 'a' + 'A'; };
  return std::ranges::any_of(std::array{"<html"sv, "<!doctype html"sv}, [&](std::string_view tag) {
    return std::search(head.begin(), head.end(), tag.begin(), tag.end(), same_letter) != head.end();
  });
}

std::unique_ptr<Decoder> open_by_content(std::string_view file) {
  if (file.starts_with("\xFF\xD8\xFF")) return open_jpeg(file);
  if (file.starts_with("\x89PNG")) return open_png(file);
  if (file.starts_with("RIFF") && has_at(file, 8, "WEBP")) return open_webp(file);
  if (file.starts_with("BM")) return open_bmp(file);
  for (const std::string_view mark : {"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv}) {
    if (file.starts_with(mark)) return open_tiff(file);
  }

  if (file.empty()) refuse("it is an empty file; download or copy it again");
  for (const auto& [offset, bytes, kind] : kUnreadKinds) {
    if (has_at(file, offset, bytes)) {
      refuse(
          "it is {} image, which Lockstep does not read; convert it to JPEG, say with ImageMagick's "
          "`mogrify -format jpg`",
          kind);
    }
  }
  if (is_html(file)) refuse("it is an HTML page, not an image; download it again");
  refuse("it is not a JPEG, PNG, WebP, BMP or TIFF image");
}

}  // namespace

DeepPixels Decoder::decode_deep() { fail("only an image of 16 bits has such samples"); }

std::unique_ptr<Decoder> open(std::string_view file) {
  std::unique_ptr<Decoder> decoder = open_by_content(file);
  const auto [height, width] = decoder->size();
  if (height * width > kMaxPixels || std::max(height, width) > kMaxSide) {
    refuse(
        "it is {} x {} pixels, past the limit of {} in all and {} a side; shrink it, say with ImageMagick's "
        "`mogrify -resize`",
        width, height, format_count(kMaxPixels), format_count(kMaxSide));
  }
  return decoder;
}

void refuse_cut_short() { refuse("it is cut short"); }

void refuse_too_few_bytes() { refuse_damaged("its header promises more pixels than its bytes can hold"); }

void refuse_damaged(std::string_view detail) { refuse("it is damaged ({})", detail); }

}  // namespace lockstep::image
