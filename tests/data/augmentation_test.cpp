// scripts/peers/make_vision.py made the checksums, with torchvision and timm.

#include <set>

#include "data/load.h"
#include "lockstep/data/batch_stream.h"
#include "lockstep/data/views.h"
#include "support/files.h"

namespace lockstep::test {
namespace {

class Augmenting : public testing::Test {
 protected:
  static constexpr int64_t kPositions = 200;

  Augmenting() {
    const std::string file = read_file(source_path("tests/data/images/rgb.png"));
    size = image::measure(std::as_bytes(std::span(file))).size;
    photo.resize(size.height * size.width * 3);
    image::render(std::as_bytes(std::span(file)), {{.size = size}, size, {.size = size}}, photo);
  }

  static SampleRng rng_at(int64_t position) { return {random_stream(0, "augment"), position}; }
  static std::uint32_t expected(const std::string& name) {
    return Json::parse(read_file(source_path("tests/data/vision/edits.json"))).at(name);
  }

  std::uint32_t checksum_under(const Augmentation& augmentation, bool bicubic) const {
    const ImagePipeline pipeline{
        .preprocessing = {.bicubic = bicubic}, .augmentation = augmentation, .pixel_mean = {0.485, 0.456, 0.406}};
    Digest all;
    for (int64_t position = 0; position < kPositions; ++position) {
      std::vector<std::byte> pixels = photo;
      edit_randomly({pixels, size}, pipeline, rng_at(position));
      all.add(pixels);
    }
    return all.crc32;
  }

  image::Size size;
  std::vector<std::byte> photo;
};

/// An image's label is its index. Odd ones are the photo's negative, and one may be damaged.
class PhotoAndNegative final : public Dataset {
 public:
  PhotoAndNegative(std::vector<std::byte> photo, bool shuffles, int64_t damaged = -1)
      : photo_(std::move(photo)), shuffles_(shuffles), damaged_(damaged) {}

  int64_t size() const override { return 1000; }
  int64_t sample_at_position(int64_t position, std::uint64_t seed) const override {
    return shuffles_ ? Dataset::sample_at_position(position, seed) : position;
  }
  std::int32_t label(int64_t index) const override { return static_cast<std::int32_t>(index); }
  void read(int64_t index, const Sample& sample) const override {
    if (index == damaged_) throw DamagedSample("damaged");
    sample.get<std::int32_t>(field::kLabels)[0] = label(index);
    std::ranges::transform(photo_, sample.bytes(field::kImage).begin(),
                           [&](std::byte level) { return index % 2 == 0 ? level : ~level; });
  }

 private:
  std::vector<std::byte> photo_;
  bool shuffles_;
  int64_t damaged_;
};

SampleLayout layout_for_mixing(image::Size size, const Mixing& mixing) {
  SampleLayout layout = SampleLayout::of_image({size.height, size.width, 3});
  layout.fields.insert(layout.fields.end(),
                       {{field::kWeight, f32({})}, {field::kPartnerLabels, i32({})}, {field::kPartnerWeight, f32({})}});
  layout.mixing = mixing;
  return layout;
}

/// The fields of each sample of two batches, by position.
std::map<int64_t, std::string> mixed_rows(const Dataset& images, const SampleLayout& layout, BatchSplit split) {
  std::map<int64_t, std::string> rows;
  for (; split.rank < split.ranks; ++split.rank) {
    BatchStream stream(images, layout, split, 0, 0, /*threads=*/3);
    for (int64_t index = 0; index < 2 * split.micro_batches(); ++index) {
      Batch batch = stream.next();
      for (int64_t row = 0; row < batch.real_rows; ++row) {
        for (const Field& each : layout.fields) {
          const std::span bytes = batch.samples.row(row).get<char>(each.name);
          rows[batch.positions[row]].append(bytes.begin(), bytes.end());
        }
      }
    }
  }
  return rows;
}

TEST_F(Augmenting, EachEditGivesItsLibrarysBytes) {
  EXPECT_EQ(checksum_under({.vertical_flip = true}, false), expected("vertical_flip"));
  EXPECT_EQ(checksum_under({.jitter = {0.4, 1.2, 0.4, 0.3}}, false), expected("color_jitter"));
  EXPECT_EQ(checksum_under({.trivial_augment = true}, false), expected("trivial_augment"));
  EXPECT_EQ(checksum_under({.rand_augment_operations = 2, .rand_augment_magnitude = 7}, true),
            expected("rand_augment"));
}

TEST_F(Augmenting, ErasingCoversTorchvisionsBoxes) {
  Digest all;
  for (int64_t position = 0; position < kPositions; ++position) {
    const image::Box box = random_erased_box(size, 0.5, rng_at(position));
    std::vector mask(size.height * size.width, std::byte{1});
    for (int64_t y = box.top; y < box.top + box.size.height; ++y)
      std::fill_n(&mask[y * size.width + box.left], box.size.width, std::byte{0});
    all.add(mask);
  }
  EXPECT_EQ(all.crc32, expected("erase"));
}

TEST_F(Augmenting, MixingGivesTimmsBytes) {
  const PhotoAndNegative images(photo, /*shuffles=*/false);
  BatchStream stream(images, layout_for_mixing(size, {.mixup = 0.8, .cutmix = 1}), {kPositions, kPositions}, 0, 0);
  Digest all;
  all.add(stream.next().samples.all<std::byte>(field::kImage));
  EXPECT_EQ(all.crc32, expected("mix"));
}

TEST_F(Augmenting, SharesFollowTheBetaDistribution) {
  const PhotoAndNegative images({3, std::byte{}}, /*shuffles=*/true);
  for (const double alpha : {0.001, 0.2, 1.0, 8.0}) {
    BatchStream stream(images, layout_for_mixing({1, 1}, {.mixup = alpha}), {8000, 8000}, 0, 0);
    double variance = 0;
    for (const float share : stream.next().samples.all<float>(field::kWeight))
      variance += (share - 0.5) * (share - 0.5) / 8000;
    EXPECT_NEAR(variance * 4 * (2 * alpha + 1), 1, 0.08) << alpha;  // About 4 standard deviations.
  }
}

TEST_F(Augmenting, AMixDependsOnNeitherTheRanksNorTheMicroBatches) {
  const PhotoAndNegative images(photo, /*shuffles=*/false, /*damaged=*/2);
  for (const int64_t repeats : {1, 3}) {
    const SampleLayout layout = layout_for_mixing(size, {.mixup = 1, .cutmix = 1, .repeats = repeats});
    const auto whole = mixed_rows(images, layout, {13, 13});
    EXPECT_EQ(std::ssize(whole), 26 - repeats);
    for (const BatchSplit& split : {BatchSplit{13, 1}, {13, 3, 2}, {13, 4, 5}})
      EXPECT_TRUE(mixed_rows(images, layout, split) == whole);
  }
}

TEST_F(Augmenting, RepeatsAreMixedWithOtherImages) {
  const PhotoAndNegative images({3, std::byte{}}, /*shuffles=*/true);
  for (const int64_t batch_size : {8, 12, 22, 32}) {
    BatchStream stream(images, layout_for_mixing({1, 1}, {.mixup = 1, .repeats = 3}), {batch_size, batch_size}, 0, 0);
    const SampleBuffer& samples = stream.next().samples;
    const std::vector<std::int32_t> labels = values_in<std::int32_t>(samples, field::kLabels);
    const std::vector<std::int32_t> partners = values_in<std::int32_t>(samples, field::kPartnerLabels);
    EXPECT_THAT(labels, testing::Pointwise(testing::Ne(), partners));
    EXPECT_LE(std::ssize(std::set(labels.begin(), labels.end())), ceil_div(batch_size, 3));
  }
}

}  // namespace
}  // namespace lockstep::test
