#include "lockstep/image/image.h"

#include <algorithm>
#include <fstream>
#include <random>

#include "image/resize.h"
#include "lockstep/core/error.h"
#include "support/files.h"

namespace lockstep::test {
namespace {

using namespace std::string_literals;
using image::Box, image::Filter, image::Size, image::View;

std::string fixture(const std::string& name) { return read_file(source_path("tests/data/images") / name); }

Size measure(const std::string& file) { return image::measure(std::as_bytes(std::span(file))).size; }

std::string render(const std::string& file, const View& view) {
  std::string rgb(view.window.size.height * view.window.size.width * 3, '?');
  image::render(std::as_bytes(std::span(file)), view, std::as_writable_bytes(std::span(rgb)));
  return rgb;
}

View unresized(const Box& crop) { return {crop, crop.size, {.size = crop.size}}; }

std::string render_whole(const std::string& file) { return render(file, unresized({.size = measure(file)})); }

std::string render_corner(const std::string& file) { return render(file, unresized({.size = {1, 1}})); }

std::string part_of(const std::string& rgb, int64_t width, const Box& box) {
  std::string part;
  for (int64_t y = box.top; y < box.top + box.size.height; ++y) {
    part += rgb.substr((y * width + box.left) * 3, box.size.width * 3);
  }
  return part;
}

std::uint32_t fnv1a(const std::string& bytes) {
  std::uint32_t hash = 0x811C9DC5;
  for (const unsigned char byte : bytes) hash = (hash ^ byte) * 0x01000193;
  return hash;
}

class Dice {
 public:
  int64_t below(int64_t limit) { return engine_() % limit; }
  Size size(int64_t longest) { return {1 + below(longest), 1 + below(longest)}; }
  Filter filter() { return below(2) == 0 ? Filter::kBilinear : Filter::kBicubic; }
  Box box_in(Size size) {
    const int64_t top = below(size.height);
    const int64_t left = below(size.width);
    return {top, left, {1 + below(size.height - top), 1 + below(size.width - left)}};
  }

 private:
  std::mt19937 engine_{1};
};

std::string big_endian(std::uint32_t value, int bytes) {
  std::string text;
  while (bytes-- > 0) text += static_cast<char>(value >> (8 * bytes));
  return text;
}

/// `frame` is the marker of the header that holds the size.
std::string jpeg_claiming(std::string jpeg, const std::string& frame, Size size) {
  return jpeg.replace(jpeg.find(frame) + 5, 4, big_endian(size.height, 2) + big_endian(size.width, 2));
}

std::string png_claiming(Size size) {
  std::string png = fixture("rgb.png").replace(16, 8, big_endian(size.width, 4) + big_endian(size.height, 4));
  std::uint32_t crc = ~0U;
  for (const unsigned char byte : png.substr(12, 17)) {
    crc ^= byte;
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1U) ^ ((crc & 1U) * 0xEDB88320);
  }
  return png.replace(29, 4, big_endian(~crc, 4));
}

std::istream& operator>>(std::istream& in, Size& size) { return in >> size.height >> size.width; }

std::istream& operator>>(std::istream& in, Box& box) { return in >> box.top >> box.left >> box.size; }

// scripts/peers/make_images.py made the files and the table.
TEST(Image, GivesPillowsPixelsExactly) {
  std::ifstream table(source_path("tests/data/images/expected.txt"));
  std::string name;
  Size size;
  View view;
  bool bicubic = false;
  std::uint32_t hash = 0;
  int line = 0;
  while (table >> name >> size >> view.crop >> view.resized >> view.window >> bicubic >> view.flip >> hash) {
    SCOPED_TRACE(fmt::format("{}, on line {}", name, ++line));
    view.filter = bicubic ? Filter::kBicubic : Filter::kBilinear;
    ASSERT_EQ(measure(fixture(name)), size);
    EXPECT_EQ(fnv1a(render(fixture(name), view)), hash);
  }
  EXPECT_TRUE(table.eof() && line > 0);
}

TEST(Image, ACropOrAWindowEqualsThatPartOfTheWhole) {
  std::map<std::string, std::string> files;
  for (const std::string& name : names_in(source_path("tests/data/images"))) files[name] = fixture(name);
  files.erase("expected.txt");
  files.erase("column.png");
  // libjpeg smooths such a file across blocks.
  const std::string& progressive = files["progressive.jpg"];
  files["first scan only"] =
      progressive.substr(0, progressive.find("\xFF\xC4", progressive.find("\xFF\xDA"))) + "\xFF\xD9";

  Dice dice;
  for (const auto& [name, file] : files) {
    const Size size = measure(file);
    const std::string whole = render_whole(file);
    for (int trial = 0; trial < 50; ++trial) {
      View view = unresized(dice.box_in(size));
      ASSERT_TRUE(render(file, view) == part_of(whole, size.width, view.crop)) << name << ", trial " << trial;

      view.window.size = view.resized = dice.size(50);
      view.filter = dice.filter();
      const std::string resized = render(file, view);
      view.window = dice.box_in(view.resized);
      ASSERT_TRUE(render(file, view) == part_of(resized, view.resized.width, view.window))
          << name << ", trial " << trial;
    }
  }
}

TEST(Image, ComputesOnlyTheWindowOfAHugeResize) {
  const std::string file = fixture("column.png");
  const View view{{.size = {20'000, 1}}, {20'000'000'000, 1'000'000}, {0, 500'000, {1, 1}}};
  EXPECT_EQ(render(file, view), render_corner(file));
}

TEST(Image, EveryInstructionSetGivesTheSameBytes) {
  const image::Passes portable = image::portable_passes();
  const image::Passes fastest = image::fastest_passes();
  if (fastest.vertical == portable.vertical) GTEST_SKIP() << "this CPU runs only the portable passes";
  const auto bytes = [](const image::Pixels& pixels) {
    std::string rgb;
    for (int64_t y = 0; y < pixels.size().height; ++y) {
      rgb.append(pixels.row(y), pixels.row(y) + pixels.size().width * 3);
    }
    return rgb;
  };
  Dice dice;
  for (int trial = 0; trial < 300; ++trial) {
    const auto [inputs, outputs] = dice.size(50);
    const image::Taps taps = image::make_taps(dice.filter(), inputs, outputs, 0, outputs, trial % 2 == 0);
    image::Pixels input({inputs, inputs});
    for (int64_t y = 0; y < inputs; ++y) {
      // Black beside white makes the bicubic filter overshoot.
      std::generate_n(input.row(y), input.stride(), [&] { return std::clamp<int64_t>(dice.below(768) - 256, 0, 255); });
    }
    ASSERT_TRUE(bytes(fastest.horizontal(input, taps)) == bytes(portable.horizontal(input, taps))) << trial;
    ASSERT_TRUE(bytes(fastest.vertical(input, taps)) == bytes(portable.vertical(input, taps))) << trial;
  }
}

TEST(Image, RefusesEveryTruncationWhateverTheCrop) {
  constexpr std::size_t kLongestSignature = 12;
  for (const char* name : {"grey.jpg", "progressive.jpg", "palette.png", "lossy.webp", "orientation_6.webp"}) {
    const std::string file = fixture(name);
    for (std::size_t size = 0; size < file.size(); ++size) {
      ASSERT_THAT(refusal_of([&] { render_corner(file.substr(0, size)); }),
                  HasSubstr(size < kLongestSignature ? "it is" : "it is cut short"))
          << name << ", " << size;
    }
  }
}

TEST(Image, DecodesOrRefusesDamageInSilence) {
  Dice dice;
  ::testing::internal::CaptureStderr();
  for (const char* name : {"420.jpg", "progressive.jpg", "restarts.jpg", "ycck.jpg", "orientation_6.jpg", "palette.png",
                           "exif_last.png", "interlaced_16_bit.png", "transparent.webp", "animated.webp"}) {
    const std::string intact = fixture(name);
    int refused = 0;
    for (int trial = 0; trial < 200; ++trial) {
      std::string file = intact;
      for (int flip = 0; flip <= trial % 3; ++flip) file[dice.below(file.size())] ^= 1 + dice.below(255);
      try {
        const Size size = measure(file);
        render(file, {dice.box_in({std::min<int64_t>(size.height, 256), std::min<int64_t>(size.width, 256)}),
                      {8, 8},
                      {.size = {8, 8}}});
      } catch (const Error& error) {
        EXPECT_EQ(error.status(), ExitStatus::kRefused) << name << ": " << error.what();
        ++refused;
      }
    }
    EXPECT_GT(refused, 0) << name;
  }
  EXPECT_EQ(::testing::internal::GetCapturedStderr(), "");
}

TEST(Image, RefusesPixelsThatAreMissingOrWrong) {
  std::string jpeg = fixture("420.jpg");
  jpeg.erase(jpeg.size() - 1000, 900);
  EXPECT_THAT(refusal_of([&] { render_whole(jpeg); }), HasSubstr("premature end"));

  std::string png = fixture("rgb.png");
  png[png.size() - 100] ^= 1;
  EXPECT_THAT(refusal_of([&] { render_corner(png); }), HasSubstr("damaged"));
}

TEST(Image, RefusesTooManyPixelsFromTheHeader) {
  EXPECT_EQ(measure(png_claiming({8'000, 16'000})), (Size{8'000, 16'000}));
  EXPECT_THAT(refusal_of([] {
                measure(png_claiming({8'001, 16'000}));
              }),
              AllOf(HasSubstr("16000 x 8001"), HasSubstr("128,000,000")));
  EXPECT_THAT(refusal_of([] { measure(png_claiming({1, image::kMaxSide + 1})); }), HasSubstr("1,000,000 a side"));
  EXPECT_THAT(refusal_of([] {
                measure(jpeg_claiming(fixture("420.jpg"), "\xFF\xC0", {60'000, 60'000}));
              }),
              HasSubstr("past the limit"));
  const std::string webp = fixture("lossy.webp").replace(26, 4, "\xFF\x3F\xFF\x3F");
  EXPECT_THAT(refusal_of([&] { measure(webp); }), HasSubstr("16383 x 16383"));
}

TEST(Image, RefusesASmallFileThatAsksForMuchWork) {
  const Size large{11'000, 11'000};
  const std::string progressive = fixture("progressive.jpg");
  for (const std::string& file : {png_claiming(large), jpeg_claiming(progressive, "\xFF\xC2", large)}) {
    EXPECT_THAT(refusal_of([&] { render_corner(file); }), HasSubstr("more pixels than its bytes can hold"));
  }

  const std::size_t start = progressive.find("\xFF\xDA");
  const std::string first_scan = progressive.substr(start, progressive.find("\xFF\xC4", start) - start);
  std::string endless = progressive;
  for (int copy = 0; copy < 100; ++copy) endless.insert(start, first_scan);
  EXPECT_THAT(refusal_of([&] { render_corner(endless); }), HasSubstr("more than 100 scans"));
}

TEST(Image, NamesTheKindsThatItDoesNotRead) {
  const auto refusal = [](const std::string& file) { return refusal_of([&] { measure(file); }); };
  const std::map<std::string, std::string> kinds{
      {"a HEIC", "\0\0\0\30ftypheic"s},
      {"an AVIF", "\0\0\0\34ftypavif"s},
      {"a GIF", "GIF89a"},
      {"a compressed or OS/2 BMP", fixture("palette.bmp").replace(30, 1, "\1")}};
  for (const auto& [kind, file] : kinds) EXPECT_THAT(refusal(file), AllOf(HasSubstr(kind), HasSubstr("mogrify")));
  EXPECT_THAT(refusal("\n<!DOCTYPE html><title>404</title>"), HasSubstr("an HTML page"));
  EXPECT_THAT(refusal(""), HasSubstr("an empty file"));
  EXPECT_THAT(refusal("some notes"), HasSubstr("not a JPEG, PNG, WebP, BMP or TIFF"));
}

TEST(Image, ACropOutsideTheImageIsAnError) {
  EXPECT_THAT(
      [] {
        render(fixture("dot.jpg"), unresized({0, 1, {1, 1}}));
      },
      ::testing::ThrowsMessage<Error>(HasSubstr("within the 1 x 1 image")));
}

}  // namespace
}  // namespace lockstep::test
