#include "lockstep/data/views.h"

#include <cmath>
#include <set>

#include "support/files.h"

namespace lockstep::test {
namespace {

using image::Box, image::Size, image::View;
using Resize = Preprocessing::Resize;

SampleRng rng(int64_t position) { return {random_stream(0, "test"), position}; }

// The sizes and corners are those that transformers' and timm's processors use.
TEST(Views, TheCentreIsCutAsTheLibrariesCutIt) {
  const View plain = central_view({375, 500}, {.size = {224, 224}, .crop_fraction = 0.875});
  EXPECT_EQ(plain.resized, (Size{256, 341}));
  EXPECT_EQ(plain.window, (Box{16, 58, {224, 224}}));
  const View timm = central_view({500, 375}, {.size = {224, 224}, .resize = Resize::kTimmCrop, .crop_fraction = 0.95});
  EXPECT_EQ(timm.resized, (Size{313, 235}));
  EXPECT_EQ(timm.window, (Box{44, 6, {224, 224}}));
  const View padded = central_view({40, 40}, {.size = {45, 45}, .crop_fraction = 1.125});
  EXPECT_EQ(padded.window, (Box{-3, -3, {45, 45}}));
  const View stretched = central_view({1, 900}, {.size = {32, 48}, .resize = Resize::kStretch, .crop_fraction = 1});
  EXPECT_EQ(stretched.resized, (Size{32, 48}));
  EXPECT_EQ(stretched.window, (Box{0, 0, {32, 48}}));
}

TEST(Views, RandomCropsSpanTheirAreasAndAspectsAndStayInside) {
  const ImagePipeline pipeline{{.size = {8, 8}}, {.resized_crop = true, .flip = true, .min_crop_area = 0.08}};
  std::set<double> areas;
  std::set<double> aspects;
  int flips = 0;
  for (int position = 0; position < 2000; ++position) {
    const View view = random_view({1000, 1000}, pipeline, rng(position));
    const Size& size = view.crop.size;
    areas.insert(static_cast<double>(size.height * size.width) / 1e6);
    aspects.insert(static_cast<double>(size.width) / static_cast<double>(size.height));
    flips += view.flip ? 1 : 0;
    EXPECT_EQ(view.window, (Box{0, 0, {8, 8}}));

    const Size odd{1 + position % 7, 1 + position % 300};
    const Box crop = random_view(odd, pipeline, rng(position)).crop;
    EXPECT_TRUE(crop.top >= 0 && crop.size.height > 0 && crop.top + crop.size.height <= odd.height) << position;
    EXPECT_TRUE(crop.left >= 0 && crop.size.width > 0 && crop.left + crop.size.width <= odd.width) << position;
  }
  EXPECT_NEAR(*areas.begin(), 0.08, 0.005);
  EXPECT_GT(*areas.rbegin(), 0.95);
  EXPECT_NEAR(*aspects.begin(), 0.75, 0.01);
  EXPECT_NEAR(*aspects.rbegin(), 4.0 / 3, 0.01);
  EXPECT_NEAR(flips, 1000, 100);
}

TEST(Views, PadAndCropReachesEveryShiftAndNoOther) {
  const ImagePipeline pipeline{{.size = {8, 8}}, {.pad_crop = true, .padding = 2}};
  std::set<std::pair<int64_t, int64_t>> shifts;
  for (int position = 0; position < 500; ++position) {
    const View view = random_view({8, 8}, pipeline, rng(position));
    shifts.emplace(view.window.top, view.window.left);
    EXPECT_FALSE(view.flip);
  }
  EXPECT_EQ(shifts.size(), 25);
  EXPECT_EQ(*shifts.begin(), std::pair(-2L, -2L));
  EXPECT_EQ(*shifts.rbegin(), std::pair(2L, 2L));
}

}  // namespace
}  // namespace lockstep::test
