// Files of records, as other programs write them. scripts/peers/make_records.py made those under tests/data/records.

#include "e2e/program.h"

namespace lockstep::test {
namespace {

class Records : public Program {
 protected:
  static Path stored(const std::string& name) { return source_path("tests/data/records") / name; }

  Outcome tokenize(const Path& file, const Words& options = {}) const {
    return lockstep(Words{"tokenize", file, "--tokenizer", "bytes", "--output", "ids.bin"} + options);
  }

  std::string ids_of(const Path& file, const Words& options = {}) const {
    const Outcome outcome = tokenize(file, options);
    EXPECT_EQ(outcome.result()["documents"], 120) << file;
    EXPECT_THAT(outcome.err, HasSubstr("left out 30 records"));
    return read_file(scratch / "ids.bin");
  }

  static bool reads_parquet() { return exists(Path(program()).replace_filename("liblockstep_parquet.so")); }
};

TEST_F(Records, TablesGiveTheIdsOfJsonLinesUnderAnyName) {
  const std::string expected = ids_of(stored("rows.jsonl"));
  for (const char* name : {"rows.csv", "semicolons.csv", "rows.tsv"}) {
    EXPECT_TRUE(ids_of(stored(name)) == expected) << name;
    EXPECT_TRUE(ids_of(scratch.write("part-0.gz", read_file(stored(name)))) == expected) << name;
  }
  EXPECT_THAT(tokenize(stored("rows.csv"), {"--field", "body"}).error(), HasSubstr(R"(the first has "id", "text")"));
  EXPECT_EQ(tokenize(stored("rows.csv"), {"--field", ""}).result()["documents"], 1);
}

TEST_F(Records, ParquetGivesTheIdsOfJsonLines) {
  if (!reads_parquet()) GTEST_SKIP() << "this build has no Apache Arrow";
  const std::string expected = ids_of(stored("rows.jsonl"));
  const std::string rows = read_file(stored("rows.parquet"));
  for (const Path& file : {stored("rows.parquet"), stored("categories.parquet"), scratch.write("part-0.gz", rows)}) {
    EXPECT_TRUE(ids_of(file) == expected) << file;
  }
  EXPECT_TRUE(ids_of(stored("nested.parquet"), {"--field", "translation.de"}) == expected);
  EXPECT_THAT(tokenize(stored("nested.parquet")).error(), HasSubstr(R"(the first has "tags", "translation")"));
  EXPECT_THAT(tokenize(stored("nested.parquet"), {"--field", "tags"}).error(),
              HasSubstr(R"(row 1: it has an array under "tags")"));

  EXPECT_THAT(tokenize(scratch.write("cut", rows.substr(0, rows.size() - 9))).error(),
              HasSubstr("cut is cut short or damaged"));
  std::string flipped = rows;
  flipped[rows.find("lines")] = 'L';
  EXPECT_THAT(tokenize(scratch.write("flipped", flipped)).error(), HasSubstr("flipped is cut short or damaged"));
}

TEST_F(Records, WithoutArrowOnlyParquetIsRefused) {
  std::filesystem::copy(program(), scratch / "alone");
  const Words alone{scratch / "alone", "tokenize", "--tokenizer", "bytes", "--output", "ids.bin"};
  EXPECT_EQ(run(alone + Words{stored("rows.csv")}).status, 0);
  EXPECT_THAT(run(alone + Words{stored("rows.parquet")}).error(),
              HasSubstr("rows.parquet is Parquet, whose reader cannot be loaded"));
}

}  // namespace
}  // namespace lockstep::test
