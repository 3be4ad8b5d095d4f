#include "data/load.h"
#include "lockstep/data/dataset.h"
#include "support/files.h"

namespace lockstep::test {
namespace {

Data load_idx(const Path& folder) { return load_data({{"type", "resnet"}}, {{"type", "idx"}, {"path", folder}}); }

TEST(IdxData, TellsShapeClassesAndPixelStatistics) {
  const ScratchFolder scratch;
  scratch.write("train-images.idx3-ubyte", idx_bytes({4, 8, 8}, 256));
  scratch.write("train-images.idx3-ubyte.gz", "the archive beside it is not read");
  scratch.write("._train-images.idx3-ubyte", "nor is what macOS leaves");
  scratch.write("train-labels-idx1-ubyte.gz", idx_bytes({4}, 4));
  const Data data = load_idx(scratch.path());
  EXPECT_EQ(data.train->size(), 4);
  EXPECT_TRUE(data.eval_sets.empty());
  EXPECT_EQ(data.layout.type_of(field::kImage), (TensorType{DType::kU8, {8, 8, 1}}));
  EXPECT_EQ(data.classes, 4);
  EXPECT_THAT(data.images.pixel_mean, ElementsAre(0.5));
  EXPECT_THAT(data.images.pixel_deviation, ElementsAre(0.2898));  // sqrt((256^2 - 1) / 12) / 255

  const SampleBuffer sample = read_sample(*data.train, data.layout, 3);
  EXPECT_EQ(sample.all<std::byte>(field::kImage)[1], std::byte{193});
  EXPECT_EQ(sample.all<std::int32_t>(field::kLabels)[0], 3);
}

TEST(IdxData, RefusesFilesThatDoNotBelongTogether) {
  const auto refusal_after = [](const std::string& name, const std::string& content) {
    const ScratchFolder scratch;
    write_idx_data(scratch, "set", 5, 4);
    scratch.write("set/" + name, content);
    if (content.empty()) std::filesystem::remove(scratch / "set" / name);
    return refusal_of([&] { load_idx(scratch / "set"); });
  };
  EXPECT_THAT(refusal_after("t10k-labels-idx1-ubyte", ""), HasSubstr("t10k-labels-idx1-ubyte is missing"));
  EXPECT_THAT(refusal_after("train-labels-idx1-ubyte", idx_bytes({4}, 3)), HasSubstr("each of the 5 images"));
  EXPECT_THAT(refusal_after("train-images-idx3-ubyte", idx_bytes({5}, 3)), HasSubstr("must hold images"));
  EXPECT_THAT(refusal_after("t10k-images-idx3-ubyte", idx_bytes({4, 5, 5}, 3)), HasSubstr("must be alike"));
  EXPECT_THAT(refusal_after("other-train-images-idx3-ubyte", "x"), HasSubstr("both look like"));
  EXPECT_THAT(refusal_of([] { load_idx("/no/such"); }), HasSubstr("data.path: cannot read the folder /no/such"));
}

}  // namespace
}  // namespace lockstep::test
