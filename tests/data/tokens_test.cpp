// The sources `text` and `tokens`.

#include <fstream>

#include "data/load.h"
#include "lockstep/data/dataset.h"
#include "support/files.h"

namespace lockstep::test {
namespace {

using namespace std::string_literals;

template <class Id>
std::string bytes_of_ids(const std::vector<Id>& ids) {
  return {reinterpret_cast<const char*>(ids.data()), ids.size() * sizeof(Id)};
}

template <class Id = std::uint16_t>
std::string bare_tokens(const std::string& letters) {
  return bytes_of_ids(std::vector<Id>(letters.begin(), letters.end()));
}

std::string llmc_header(std::int32_t magic, std::int32_t version, std::int32_t count) {
  return bytes_of_ids<std::int32_t>({magic, version, count}).append(1012, '\0');
}

class TextData : public testing::Test {
 protected:
  /// `keys` are those of `data`, with paths in the scratch folder written as @/NAME. The context is 3.
  Data load(std::string keys) const {
    for (std::size_t at = 0; (at = keys.find('@')) != std::string::npos;) keys.replace(at, 1, scratch.path());
    const std::string config =
        R"({"model": {"type": "gpt", "context": 3}, "train": {"steps": 1}, "data": {)" + keys + "}}";
    return load_data(Config::parse(config, "test.json", {}));
  }

  Data load_tokens(const std::string& pattern) const {
    return load(R"("type": "tokens", "vocabulary": 200, "train": "@/)" + pattern + '"');
  }

  /// "inputs>labels", with '|' for the token 0 and '_' for padding.
  static std::string window(const Dataset& dataset, int64_t index) {
    const SampleBuffer sample = read_sample(dataset, SampleLayout::of_tokens(3), index);
    std::vector<Token> tokens = values_in<Token>(sample, field::kTokens);
    const std::span labels = sample.all<Token>(field::kLabels);
    tokens.push_back('>');
    tokens.insert(tokens.end(), labels.begin(), labels.end());
    std::string text;
    for (const std::int32_t token : tokens)
      text += token == 0 ? '|' : token == kNoLabel ? '_' : static_cast<char>(token);
    return text;
  }

  static std::vector<std::string> windows(const Dataset& dataset) {
    std::vector<std::string> all(dataset.size());
    for (int64_t index = 0; index < dataset.size(); ++index) all[index] = window(dataset, index);
    return all;
  }

  ScratchFolder scratch;
};

TEST_F(TextData, PredictsEveryTokenOnceAndHoldsOutTheEnd) {
  scratch.write("1", "abcd");
  scratch.write("2.gz", "fg\xC3\xA9jkl");
  const Data data = load(R"("type": "text", "train": "@", "eval_fraction": 0.25)");
  EXPECT_THAT(windows(*data.train), ElementsAre("abc>bcd", "d|f>|fg", "g\xC3_>\xC3\xA9_"));
  EXPECT_THAT(windows(*data.eval_sets.at(0).samples), ElementsAre("jk_>kl_"));
  EXPECT_EQ(data.eval_sets.at(0).text_bytes, 2);
}

TEST_F(TextData, EachSourceGivesItsOwnShareAndAPatternIsOneSource) {
  scratch.write("a1", "abc");
  scratch.write("a2", "defg");
  scratch.write("b", "ABCDEFG");
  scratch.write("c", "z");
  testing::internal::CaptureStderr();
  const Data data = load(R"("type": "text", "train": ["@/a?", "@/b", "@/c"], "eval_fraction": 0.25)");
  EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("a1 to a2: 2 files, 8 tokens, the last 2 held out"));
  EXPECT_THAT(windows(*data.train), ElementsAre("abc>bc|", "|d_>de_", "|AB>ABC", "CD_>DE_", "|__>z__"));
  EXPECT_THAT(windows(*data.eval_sets.at(0).samples), ElementsAre("f__>g__", "F__>G__"));
  EXPECT_EQ(describe_split_change({}, data.split), "now holds out a share of each of 3 sources");
  const Data joined = load(R"("type": "text", "train": [["@/a?", "@/b"]], "eval_fraction": 0.25)");
  EXPECT_THAT(windows(*joined.eval_sets.at(0).samples), ElementsAre("DEF>EFG"));
  EXPECT_TRUE(joined.split.empty());
}

TEST_F(TextData, WhatIsHeldOutOfAFileIsNotTrainedOnThroughAnotherSource) {
  scratch.write("set/a", "abcdefgh");
  scratch.write("set/b", "ABCDEFG");
  const Data data = load(R"("type": "text", "train": ["@/set", "@/set/a"], "eval_fraction": 0.2)");
  EXPECT_THAT(windows(*data.eval_sets.at(0).samples), ElementsAre("EF_>FG_", "g__>h__"));
  EXPECT_THAT(windows(*data.train), ElementsAre("abc>bcd", "de_>ef_", "|AB>ABC", "C__>D__", "|ab>abc", "cde>def"));
  EXPECT_THAT(describe_split_change({}, data.split), HasSubstr("leaves out 2 tokens"));
}

TEST_F(TextData, CopiesOfEvaluatedDocumentsAreCounted) {
  scratch.write("train.csv", "id,text\n1,one\n2,two\n3,three\n4,two\n");
  scratch.write("test.jsonl", R"([{"text": "three"}, {"text": "four"}, {"text": "one"}])");
  scratch.write("other", "tw");
  const auto leak = [&](const std::string& keys) {
    return load(R"("type": "text", "train": "@/train.csv", )" + keys).leak;
  };
  EXPECT_THAT(leak(R"("eval": "@/test.jsonl")"), HasSubstr("2 of the 3 documents"));
  EXPECT_THAT(leak(R"("eval": "@/train.csv")"), HasSubstr("4 of the 4 documents"));
  EXPECT_THAT(leak(R"("eval_fraction": 0.3)"), HasSubstr("1 of the 1 document"));
  EXPECT_EQ(leak(R"("eval": "@/other")"), "");
}

TEST_F(TextData, AByteOrderMarkAndCrlfChangeNothing) {
  scratch.write("clean", "one\ntw\ro\n");
  scratch.write("windows", "\xEF\xBB\xBFone\r\ntw\ro\r\n");
  const Data clean = load(R"("type": "text", "train": "@/clean", "eval_fraction": 0)");
  const Data saved = load(R"("type": "text", "train": "@/windows", "eval_fraction": 0)");
  EXPECT_EQ(windows(*saved.train), windows(*clean.train));
  EXPECT_EQ(saved.digest, clean.digest);
}

TEST_F(TextData, RefusesByKeyAndFile) {
  const auto refusal = [&](const Path& file) {
    return refusal_of([&] { load(R"("type": "text", "train": ")" + file.string() + '"'); });
  };
  write_file(scratch / "cut.gz", read_file(scratch.write("a.gz", std::string(5000, 'a'))).substr(0, 25));
  EXPECT_THAT(refusal(scratch / "none"), AllOf(HasSubstr("data.train"), HasSubstr("none: No such file")));
  EXPECT_THAT(refusal("/dev/null"), HasSubstr("not a plain file"));
  EXPECT_THAT(refusal(scratch / "cut.gz"), AllOf(HasSubstr("cut.gz"), HasSubstr("cut short")));
  EXPECT_THAT(refusal(scratch.write("empty", "")), HasSubstr("empty holds fewer than 2 tokens"));
  EXPECT_THAT(refusal(scratch.write("short", "hello")), HasSubstr("data.eval_fraction"));
  EXPECT_THAT(refusal(scratch.write("wide", "\xFF\xFEh")), HasSubstr("wide is not UTF-16"));
}

TEST_F(TextData, TokenFilesOfEveryFormMakeOneStream) {
  scratch.write("0.bin", llmc_header(20240520, 1, 2) + bare_tokens("ab"));
  scratch.write("1.bin", llmc_header(20240520, 1, 0));
  scratch.write("2.bin", bare_tokens("c"));
  scratch.write("3.bin", llmc_header(20240801, 7, 3) + bare_tokens<std::uint32_t>("def"));
  EXPECT_THAT(windows(*load_tokens("*.bin").train), ElementsAre("abc>bcd", "de_>ef_"));
}

TEST_F(TextData, AStreamGoesOnBeyond32BitsOfTokens) {
  constexpr int64_t kTokens = 2'147'483'646;  // In each of three files, which are nearly all a hole.
  for (const std::string name : {"a", "b", "c"}) {
    std::ofstream file(scratch.write(name, llmc_header(20240520, 1, kTokens)), std::ios::in | std::ios::binary);
    file.seekp(1024 + 2 * (kTokens - 2)) << bare_tokens(name) << (name == "c" ? "\xC8\0"s : bare_tokens("."));
  }
  const Data data = load_tokens("?");
  EXPECT_EQ(data.train->size(), kTokens);
  EXPECT_EQ(window(*data.train, 2 * kTokens / 3 - 1), "|b.>b.|");
  EXPECT_THAT(refusal_of([&] { window(*data.train, kTokens - 1); }),
              HasSubstr("c: the token at position 2147483645 is 200"));
}

TEST_F(TextData, AWrongTokenFileIsRefusedByName) {
  const auto refusal = [&](const std::string& content) {
    scratch.write("x.bin", content);
    return refusal_of([&] { load_tokens("x.bin"); });
  };
  const std::string letters(100, 'a');
  EXPECT_THAT(refusal(bare_tokens(letters) + "\xC8\0"s),
              HasSubstr("x.bin: the token at position 100 is 200, outside the vocabulary of 200"));
  EXPECT_THAT(refusal(llmc_header(20240801, 7, 2) + bytes_of_ids<std::int32_t>({1, -1})),
              HasSubstr("position 1 is 4294967295"));
  EXPECT_THAT(refusal(llmc_header(20240520, 1, 101) + bare_tokens(letters)), HasSubstr("x.bin is cut short"));
  EXPECT_THAT(refusal(llmc_header(20240520, 2, 100) + bare_tokens(letters)), HasSubstr("version 2"));
  EXPECT_THAT(refusal(bare_tokens("abc").substr(1)), HasSubstr("odd size"));
  EXPECT_THAT(refusal(letters), HasSubstr("holds text"));
  EXPECT_THAT(refusal("\x93NUMPY" + bare_tokens(letters)), HasSubstr("NumPy"));
  EXPECT_THAT(refusal(bare_tokens<std::int32_t>(letters)), HasSubstr("32 or 64 bits"));
  EXPECT_THAT(refusal(bare_tokens<int64_t>(letters)), HasSubstr("32 or 64 bits"));
}

}  // namespace
}  // namespace lockstep::test
