#include <numeric>

#include "data/load.h"
#include "lockstep/data/batch_stream.h"
#include "support/files.h"
#include "support/images.h"

namespace lockstep::test {
namespace {

/// How often each sample comes in a stretch of the stream.
std::vector<int> counts_in(const Dataset& mix, int64_t first, int64_t positions) {
  std::vector<int> counts(mix.size());
  for (int64_t position = first; position < first + positions; ++position)
    ++counts.at(mix.sample_at_position(position, 7));
  return counts;
}

TEST(Mix, HasItsSharesInAnyStretchAndRepeatsNoSampleOfASourceBeforeTheOthers) {
  const ScratchFolder scratch;
  Json entries;
  // A file of 3 n + 1 tokens has n samples.
  const std::vector<int> sizes{500, 7, 90};
  const std::vector<double> shares{0.2, 0.7, 0.1};
  for (std::size_t part = 0; part < sizes.size(); ++part) {
    const std::string tokens(2 * (3 * static_cast<std::size_t>(sizes[part]) + 1), static_cast<char>(part));
    entries.push_back({{"path", scratch.write(std::to_string(part) + ".bin", tokens)}, {"weight", 10 * shares[part]}});
  }
  const Data data =
      load_data({{"type", "gpt"}, {"context", 3}}, {{"type", "tokens"}, {"vocabulary", 1000}, {"train", entries}});
  for (const int64_t first : {int64_t{0}, int64_t{12345}, int64_t{1} << 55}) {
    const std::vector<int> counts = counts_in(*data.train, first, 1000);
    auto begin = counts.begin();
    for (std::size_t part = 0; part < sizes.size(); begin += sizes[part++]) {
      EXPECT_NEAR(std::accumulate(begin, begin + sizes[part], 0), 1000 * shares[part], 2);
      const auto [least, most] = std::minmax_element(begin, begin + sizes[part]);
      EXPECT_LE(*most - *least, first == 0 ? 1 : 2);
      EXPECT_EQ(read_sample(*data.train, data.layout, begin - counts.begin()).all<Token>(field::kTokens)[0],
                257 * part);
    }
  }
}

TEST(Mix, OfImagesAndOfPairsKeepsEntriesAndSetsApart) {
  const ScratchFolder scratch;
  write_image_folder(scratch, "many", pictures(5));
  write_image_folder(scratch, "few", pictures(1));
  write_image_folder(scratch, "test", pictures(2));
  write_image_folder(scratch, "other", pictures(3));
  const auto load = [&](const char* model, const char* type) {
    const Json train =
        Json::array({{{"path", scratch / "many"}, {"weight", 1}}, {{"path", scratch / "few"}, {"weight", 3}}});
    const Json data{{"type", type}, {"train", train}, {"eval", {{"b", scratch / "test"}, {"a", scratch / "other"}}}};
    const Config config = Config::from_json({{"model", {{"type", model}}}, {"data", data}, {"train", {{"steps", 1}}}});
    DataIndex index = config.data->index();
    index.tokenizer = TokenizerFiles{};
    return config.data->load(index, {int64_t{1} << 30});
  };
  std::vector<Data> both{load("resnet", "image_folder")};
  for (const auto& [name, count] : {std::pair{"many", 15}, {"few", 3}, {"test", 6}, {"other", 9}}) {
    std::filesystem::remove_all(scratch / name);
    std::string lines;
    for (int line = 0; line < count; ++line) lines += name + std::to_string(line) + "\tx\n";
    scratch.write(name, lines);
  }
  both.push_back(load("seq2seq", "parallel_text"));
  for (const Data& data : both) {
    std::vector<int> expected(15, 1);
    expected.insert(expected.end(), 3, 15);
    EXPECT_EQ(counts_in(*data.train, 0, 60), expected);
    ASSERT_EQ(data.eval_sets.size(), 2);
    EXPECT_EQ(data.eval_sets[0].name, "b");
    EXPECT_EQ(data.eval_sets[0].samples->size(), 6);
    EXPECT_EQ(data.eval_sets[1].samples->size(), 9);
  }
}

}  // namespace

}  // namespace lockstep::test
