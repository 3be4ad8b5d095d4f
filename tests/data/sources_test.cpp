#include "lockstep/data/dataset.h"
#include "support/files.h"

namespace lockstep::test {
namespace {

constexpr int64_t kMemory = int64_t{1} << 30;

/// "inputs>labels" for each window, with '_' for padding.
std::vector<std::string> windows_of(const Dataset& dataset, int64_t context) {
  std::vector<std::string> windows;
  for (int64_t index = 0; index < dataset.size(); ++index) {
    std::vector<std::int32_t> tokens(context);
    std::vector<std::int32_t> labels(context);
    dataset.read(index, std::as_writable_bytes(std::span(tokens)), labels);
    std::string& window = windows.emplace_back();
    for (const std::int32_t token : tokens) window += token == 0 ? '_' : static_cast<char>(token);
    window += '>';
    for (const std::int32_t label : labels) window += label == kNoLabel ? '_' : static_cast<char>(label);
  }
  return windows;
}

TEST(TextData, PredictsEveryByteOnceAndHoldsOutTheEnd) {
  const ScratchFolder scratch;
  const TextConfig config{{scratch.write("1", "abcde"), scratch.write("2.gz", "fgh\xE9jkl")}, {}, 0.25, 3};
  const Data data = load_data(config, kMemory);
  EXPECT_THAT(windows_of(*data.train, 3), ElementsAre("abc>bcd", "def>efg", "gh_>h\xE9_"));
  EXPECT_THAT(windows_of(*data.eval, 3), ElementsAre("jk_>kl_"));
}

TEST(TextData, AByteOrderMarkAndCrlfChangeNothing) {
  const ScratchFolder scratch;
  const Path clean = scratch.write("clean", "one\ntw\ro\n");
  const Path windows = scratch.write("windows", "\xEF\xBB\xBFone\r\ntw\ro\r\n");
  const Data data = load_data(TextConfig{{windows, windows}, {clean, clean}, 0, 4}, kMemory);
  EXPECT_EQ(windows_of(*data.train, 4), windows_of(*data.eval, 4));
}

TEST(TextData, RefusesByKeyAndFile) {
  const ScratchFolder scratch;
  const auto refusal = [](const Path& file, int64_t memory = kMemory) {
    return refusal_of([&] { load_data(TextConfig{{file}, {}, 0.05, 4}, memory); });
  };
  const Path packed = scratch.write("a.gz", std::string(5000, 'a'));
  write_file(scratch / "cut.gz", read_file(packed).substr(0, 25));
  EXPECT_THAT(refusal(scratch / "none"), AllOf(HasSubstr("data.train"), HasSubstr("none: No such file")));
  EXPECT_THAT(refusal(scratch.path()), HasSubstr("not a plain file"));
  EXPECT_THAT(refusal(scratch / "cut.gz"), AllOf(HasSubstr("cut.gz"), HasSubstr("cut short")));
  EXPECT_THAT(refusal(scratch.write("empty", "")), HasSubstr("empty holds fewer than 2 bytes"));
  EXPECT_THAT(refusal(scratch.write("short", "hello")), HasSubstr("data.eval_fraction"));
  EXPECT_THAT(refusal(scratch.write("wide", "\xFF\xFEh")), HasSubstr("wide is UTF-16"));
  EXPECT_THAT(refusal(scratch.write("book.txt.xz", "bytes")), HasSubstr("unpack it"));
  EXPECT_THAT(refusal(packed, 4999), HasSubstr("memory"));
}

TEST(IdxData, TellsShapeClassesAndPixelStatistics) {
  const ScratchFolder scratch;
  scratch.write("train-images.idx3-ubyte", idx_bytes({4, 8, 8}, 256));
  scratch.write("train-images.idx3-ubyte.gz", "the archive beside it is not read");
  scratch.write("._train-images.idx3-ubyte", "nor is what macOS leaves");
  scratch.write("train-labels-idx1-ubyte.gz", idx_bytes({4}, 4));
  const Data data = load_data(IdxConfig{scratch.path()}, kMemory);
  EXPECT_EQ(data.train->size(), 4);
  EXPECT_EQ(data.eval, nullptr);
  EXPECT_EQ(data.layout.input, (TensorType{DType::kU8, {8, 8, 1}}));
  EXPECT_EQ(data.classes, 4);
  EXPECT_THAT(data.pixel_mean, ElementsAre(0.5));
  EXPECT_THAT(data.pixel_deviation, ElementsAre(0.2898));  // sqrt((256^2 - 1) / 12) / 255

  std::vector<std::byte> image(64);
  std::int32_t label = 0;
  data.train->read(3, image, {&label, 1});
  EXPECT_EQ(image[1], std::byte{193});
  EXPECT_EQ(label, 3);
}

TEST(IdxData, RefusesFilesThatDoNotBelongTogether) {
  const auto refusal_after = [](const std::string& name, const std::string& content) {
    const ScratchFolder scratch;
    write_idx_data(scratch, "set", 5, 4);
    scratch.write("set/" + name, content);
    if (content.empty()) std::filesystem::remove(scratch / "set" / name);
    return refusal_of([&] { load_data(IdxConfig{scratch / "set"}, kMemory); });
  };
  EXPECT_THAT(refusal_after("t10k-labels-idx1-ubyte", ""), HasSubstr("t10k-labels-idx1-ubyte is missing"));
  EXPECT_THAT(refusal_after("train-labels-idx1-ubyte", idx_bytes({4}, 3)), HasSubstr("each of the 5 images"));
  EXPECT_THAT(refusal_after("train-images-idx3-ubyte", idx_bytes({5}, 3)), HasSubstr("must hold images"));
  EXPECT_THAT(refusal_after("t10k-images-idx3-ubyte", idx_bytes({4, 5, 5}, 3)), HasSubstr("must be alike"));
  EXPECT_THAT(refusal_after("other-train-images-idx3-ubyte", "x"), HasSubstr("both look like"));
  EXPECT_THAT(refusal_of([] { load_data(IdxConfig{"/no/such"}, kMemory); }),
              HasSubstr("data.path: cannot read the folder /no/such"));
}

}  // namespace
}  // namespace lockstep::test
