
#include <set>

#include "data/load.h"
#include "lockstep/data/batch_stream.h"
#include "support/files.h"

namespace lockstep::test {
namespace {

struct PairFiles {
  std::vector<Path> sources;
  std::vector<Path> targets;
};

class PairData : public testing::Test {
 protected:
  /// `keys` are more keys of `data`.
  static Data load(const PairFiles& train, double eval_fraction = 0, const Json& keys = Json::object()) {
    Json data{{"type", "parallel_text"}, {"train", train.sources}};
    if (!train.targets.empty()) data["train"] = {{"source", train.sources}, {"target", train.targets}};
    if (!keys.contains("eval")) data["eval_fraction"] = eval_fraction;
    data.update(keys);
    return load_data({{"type", "seq2seq"}, {"context", 40}}, data, TokenizerFiles{});
  }

  /// "source>target" for each sample.
  static std::vector<std::string> texts_of(const Dataset& pairs) {
    std::vector<std::string> texts;
    for (int64_t index = 0; index < pairs.size(); ++index) {
      const SampleBuffer sample = read_sample(pairs, SampleLayout::of_tokens(40), index);
      const auto text = [](const std::vector<Token>& side) {
        return std::string(side.begin(), std::ranges::find(side, 0));
      };
      texts.push_back(text(values_in<Token>(sample, field::kTokens)) + ">" +
                      text(values_in<Token>(sample, field::kLabels)));
    }
    return texts;
  }

  /// Of 1 to 30 bytes, and all different.
  Path many_pairs() const {
    std::string lines;
    for (int line = 0; line < 1000; ++line) lines += std::to_string(line) + std::string(line % 28, 'x') + "\tb\n";
    return scratch.write("many.tsv", lines);
  }

  ScratchFolder scratch;
};

TEST_F(PairData, RecordsGiveTheSamePairsInOneFileOrTwo) {
  const Path lines = scratch.write("a.jsonl", R"({"source": "ja, \"so\"", "target": "yes"})"
                                              "\n"
                                              R"({"source": "x"})");
  for (const PairFiles& files : {PairFiles{{lines}}, PairFiles{{lines}, {lines}},
                                 PairFiles{{scratch.write("a.csv", "target,source\nyes,\"ja, \"\"so\"\"\"\n")}},
                                 PairFiles{{scratch.write("a.tsv", "source\ttarget\nja, \"so\"\tyes\n")}}}) {
    EXPECT_THAT(texts_of(*load(files).train), ElementsAre("ja, \"so\">yes")) << files.sources.front();
  }
  const PairFiles wmt{{scratch.write("wmt", R"({"translation": {"de": "ja", "en": "yes"}})")}};
  EXPECT_THAT(refusal_of([&] { load(wmt); }), HasSubstr(R"(the first has "translation.de", "translation.en")"));
  EXPECT_THAT(texts_of(*load(wmt, 0, {{"source_field", "translation.en"}, {"target_field", "translation.de"}}).train),
              ElementsAre("yes>ja"));
}

TEST_F(PairData, TheEvaluationsFileIsLeftOutOfTrainingAndCopiesAreCounted) {
  const Path train = scratch.write("train.tsv", "a\t1\nb\t2\n");
  const Path test = scratch.write("test.tsv", "b\t3\nc\t4\n");
  const Data data = load({{test, train}}, 0, {{"eval", test}});
  EXPECT_THAT(texts_of(*data.train), ElementsAre("a>1", "b>2"));
  EXPECT_THAT(data.leak, HasSubstr("1 of the 2 sentences"));
}

TEST_F(PairData, LinesEndAtLfAloneAndBadPairsAreDroppedWhole) {
  const std::string too_long(40, 'x');
  const Path source = scratch.write("a.de",
                                    "\xEF\xBB\xBF"
                                    "eins\r\n\r\ndrei\r\na\rb\u2028c\fd\r\n" +
                                        too_long + "\r\n sechs ");
  const Path target = scratch.write("a.en.gz", "one\ntwo\n \nfour\nfive\nsix\n");
  const Path both =
      scratch.write("a.tsv", "eins\tone\n\ttwo\ndrei\t\na\rb\u2028c\fd\tfour\n" + too_long + "\tfive\nsechs \t six\n");
  for (const PairFiles& files : {PairFiles{{source}, {target}}, PairFiles{{both}}}) {
    const Data data = load(files);
    EXPECT_THAT(texts_of(*data.train), ElementsAre("eins>one", "a\rb\u2028c\fd>four", "sechs>six"));
    EXPECT_EQ(data.dropped_samples, 3);
  }
}

TEST_F(PairData, FilesThatDoNotPairUpAreRefused) {
  const Path three = scratch.write("three", "a\nb\nc");
  const Path five = scratch.write("five", "a\nb\nc\nd\ne\n");
  EXPECT_THAT(refusal_of([&] {
                load({{three}, {five}});
              }),
              AllOf(HasSubstr("three has 3 lines"), HasSubstr("five has 5 lines")));
  EXPECT_THAT(refusal_of([&] {
                load({{five}, {three}});
              }),
              AllOf(HasSubstr("three has 3 lines"), HasSubstr("five has 5 lines")));
  EXPECT_THAT(refusal_of([&] { load({{three}}); }), AllOf(HasSubstr("line 1 of"), HasSubstr("0 tabs")));
  EXPECT_THAT(refusal_of([&] { load({{scratch.write("wide", "a\tb\n\na\tb\tc\n")}}); }),
              AllOf(HasSubstr("line 3 of"), HasSubstr("cut -f 1,2")));
  EXPECT_THAT(refusal_of([&] { load({{scratch.write("blank", "a\t\n")}}); }), HasSubstr("1 with a blank side"));
}

TEST_F(PairData, TheHeldOutShareIsNotTrainedOn) {
  const Data data = load({{many_pairs()}}, 0.1);
  EXPECT_NEAR(data.eval_sets.at(0).samples->size(), 100, 40);
  EXPECT_EQ(std::ssize(data.eval_sets.at(0).references), data.eval_sets.at(0).samples->size());
  std::set<std::string> all;
  for (const Dataset* split : {data.train.get(), data.eval_sets.at(0).samples.get()})
    std::ranges::copy(texts_of(*split), std::inserter(all, all.end()));
  EXPECT_EQ(all.size(), 1000);
  EXPECT_EQ(data.train->size() + data.eval_sets.at(0).samples->size(), 1000);
}

TEST_F(PairData, AWindowHasEachSampleOnceInBatchesOfOneLength) {
  const Data data = load({{many_pairs()}});
  SortedOrder order(*data.train, data.layout, 20, 0);
  std::set<int64_t> seen;
  std::vector<int64_t> longest;
  for (int64_t first = 1000; first < 2000; first += 20) {
    std::set<int64_t> lengths;
    for (int64_t position = first; position < first + 20; ++position) {
      seen.insert(order.at(position));
      lengths.insert(data.train->length(order.at(position)));
    }
    EXPECT_LE(*lengths.rbegin() - *lengths.begin(), 3);
    longest.push_back(*lengths.rbegin());
  }
  EXPECT_EQ(seen.size(), 1000);
  EXPECT_FALSE(std::ranges::is_sorted(longest));
  EXPECT_EQ(SortedOrder(*data.train, data.layout, 20, 0).at(1234), order.at(1234));
}

TEST_F(PairData, AllRanksPadAStepToTheSameBucket) {
  const Data data = load({{many_pairs()}});
  BatchStream alone(*data.train, data.layout, {50, 50}, 7, 0);
  BatchStream first(*data.train, data.layout, {50, 49, 3, 0}, 7, 0);
  BatchStream idle(*data.train, data.layout, {50, 49, 3, 2}, 7, 0);
  std::set<std::size_t> buckets;
  for (int step = 0; step < 30; ++step) {
    const Batch& whole = alone.next();
    const Batch& part = first.next();
    buckets.insert(whole.length_bucket);
    EXPECT_EQ(part.length_bucket, whole.length_bucket);
    EXPECT_EQ(idle.next().length_bucket, whole.length_bucket);
    const std::span tokens = part.samples.all<Token>(field::kTokens);
    EXPECT_TRUE(std::ranges::equal(tokens, whole.samples.all<Token>(field::kTokens).first(tokens.size())));
  }
  EXPECT_GT(buckets.size(), 3);
}

}  // namespace
}  // namespace lockstep::test
