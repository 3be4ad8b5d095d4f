#include "lockstep/text/corpus.h"

#include <archive.h>
#include <archive_entry.h>

#include <random>

#include "lockstep/text/text_file.h"
#include "support/files.h"

namespace lockstep::test {
namespace {

using namespace std::string_literals;

class TextCorpus : public testing::Test {
 protected:
  static std::vector<Token> tokens_of(const std::vector<Path>& paths, const Tokenizer& tokenizer, int threads = 1) {
    std::vector<Token> all;
    const CorpusSize size = tokenize_corpus({list_files(paths), "text"}, tokenizer, threads,
                                            [&](auto tokens) { all.insert(all.end(), tokens.begin(), tokens.end()); });
    EXPECT_EQ(size.tokens, all.size());
    return all;
  }

  /// As bytes, with '|' for the end of a text.
  static std::string text_of(const std::vector<Path>& paths, int threads = 1) {
    std::string text;
    for (const Token token : tokens_of(paths, *Tokenizer::make({}), threads)) {
      text += token == 0 ? '|' : static_cast<char>(token);
    }
    return text;
  }

  std::string refusal(const std::string& name, const std::string& content) const {
    return refusal_of([&] { text_of({scratch.write(name, content)}, 3); });
  }

  static auto stored_tokenizer(const std::string& name) {
    return Tokenizer::make(read_tokenizer_files(source_path("tests/data/tokenizers/" + name)));
  }

  ScratchFolder scratch;
};

TEST_F(TextCorpus, FilesFoldersAndJsonLinesGiveTheSameDocuments) {
  scratch.write("set/b/two.txt.gz", "two\n");
  scratch.write("set/a.txt", "\xEF\xBB\xBFo\rne\r\n");
  for (const char* litter : {"set/.DS_Store", "set/.git/config", "set/__MACOSX/a.txt"}) scratch.write(litter, "x");
  scratch.write("set/c.txt", "");
  scratch.write("set/d.md", "é");
  const Path lines =
      scratch.write("all.JSONL.gz",
                    "\xEF\xBB\xBF{\"text\": \"o\\rne\\n\"}\r\n\r\n{\"id\": [1], \"text\": \"two\\n\"}\r\n"
                    "{\"text\": \"\"}\n{\"text\": \"\\u00e9\"}");
  EXPECT_EQ(text_of({scratch / "set"}), "o\rne\n|two\n|é");
  EXPECT_EQ(text_of({lines}), "o\rne\n|two\n|é");
}

TEST_F(TextCorpus, RecordsGiveTheSameDocumentsInAnyLayoutAndUnderAnyName) {
  std::mt19937 random(1);
  const std::vector<std::pair<std::string, std::string>> parts{{"a", "a"},
                                                               {"}", "}"},
                                                               {"{", "{"},
                                                               {"],[", "],["},
                                                               {R"(\")", "\""},
                                                               {R"(\\)", "\\"},
                                                               {R"(\n)", "\n"},
                                                               {"NaN", "NaN"},
                                                               {R"(\ud83d\ude00)", "\U0001F600"},
                                                               {R"(\ud83d.)", "\uFFFD."},
                                                               {R"(\\ud83d)", R"(\ud83d)"}};
  std::string expected;
  std::string lines;
  std::string array = " [";
  for (int number = 0; number < 8000; ++number) {
    std::string record = R"({"score": -Infinity, "more": {"x": [NaN, {}]}, "text": ")";
    expected += number > 0 ? "|" : "";
    for (int length = 1 + static_cast<int>(random() % 6); length > 0; --length) {
      const auto& [written, read] = parts[random() % parts.size()];
      record += written;
      expected += read;
    }
    lines += record + "\"}\n" + (number % 100 == 0 ? "{\"text\": null}\n{\"title\": 1}\n" : "");
    array += (number > 0 ? ",\n  " : "") + record + "\"\n}";
  }
  for (const char* name : {"a.json", "part-00000", "rows.txt.gz"}) {
    EXPECT_TRUE(text_of({scratch.write(name, array + "]\n")}, 3) == expected) << name;
    testing::internal::CaptureStderr();
    EXPECT_TRUE(text_of({scratch.write(name, lines)}, 3) == expected) << name;
    EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("left out 160 records"));
  }
  const std::string two = R"([{"text": "a"}, {"text": "b"}])";
  for (std::size_t size = 1; size < two.size(); ++size)
    EXPECT_THAT(refusal("cut.json", two.substr(0, size)), HasSubstr("cut.json"));
  const std::string prose = "{\"text\" is a key}\nof JSON";
  EXPECT_EQ(text_of({scratch.write("prose", prose)}), prose);
}

TEST_F(TextCorpus, ZstdXzAndBzip2AreUnpackedAndRefusedWhenCut) {
  std::string text;
  for (int number = 0; number < 60'000; ++number) text += std::to_string(number) + "\n";
  for (const auto filter :
       {archive_write_add_filter_zstd, archive_write_add_filter_xz, archive_write_add_filter_bzip2}) {
    std::string packed(text.size(), '\0');
    std::size_t size = 0;
    const std::unique_ptr<archive, int (*)(archive*)> writer(archive_write_new(), archive_write_free);
    const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(archive_entry_new(), archive_entry_free);
    filter(writer.get());
    archive_write_set_format_raw(writer.get());
    archive_write_open_memory(writer.get(), packed.data(), packed.size(), &size);
    archive_entry_set_filetype(entry.get(), AE_IFREG);
    archive_write_header(writer.get(), entry.get());
    archive_write_data(writer.get(), text.data(), text.size());
    ASSERT_EQ(archive_write_close(writer.get()), ARCHIVE_OK);
    packed.resize(size);
    EXPECT_TRUE(text_of({scratch.write("two", packed + packed)}) == text + text);
    for (const std::size_t cut : {size / 2, size - 1})
      EXPECT_THAT(refusal("cut", packed.substr(0, cut)), HasSubstr("cut short"));
  }
}

TEST_F(TextCorpus, ADataSetsReadmeIsNoDocument) {
  scratch.write("notes/README.md", "read me");
  scratch.write("notes/z.txt", "z");
  EXPECT_EQ(text_of({scratch / "notes"}), "read me|z");
  scratch.write("notes/data/train.jsonl", R"({"text": "row"})");
  EXPECT_EQ(text_of({scratch / "notes/"}), "row|z");
  for (const std::string name : {"LICENSE", "notes.py", "dataset_infos.json"}) scratch.write("notes/" + name, "{}");
  EXPECT_EQ(text_of({scratch.path()}), "row|z");
  EXPECT_EQ(text_of({scratch / "notes/README.md", scratch / "notes/data"}), "row");
  EXPECT_EQ(text_of({scratch / "notes/README.md"}), "read me");
}

TEST_F(TextCorpus, ProseWithCommasIsNoTable) {
  const std::string prose = "It has images, text, and audio.\nFirst, we look, then we decide.\n";
  EXPECT_EQ(text_of({scratch.write("report.txt", prose)}), prose);
  EXPECT_EQ(text_of({scratch.write("spaced.csv", "id, text\n  \n1,one\n")}), "one");
  EXPECT_EQ(text_of({scratch.write("excel.csv", "sep=;\r\nid;text\r\n1;one\r\n")}), "one");
  EXPECT_THAT(refusal("other.csv", "id;body\n1;one\n"), HasSubstr(R"("body", "id")"));
}

TEST_F(TextCorpus, EachDocumentStartsAsTransformersWouldStartIt) {
  const auto llama = stored_tokenizer("llama3.json");
  std::vector expected{*llama->start_of_text()};
  llama->encode("one", false, expected);
  expected.insert(expected.end(), {*llama->end_of_text(), *llama->start_of_text()});
  llama->encode("two", false, expected);
  EXPECT_EQ(tokens_of({scratch.write("1", "one"), scratch.write("2", "two")}, *llama), expected);
}

TEST_F(TextCorpus, ALongFileGivesTheTokensOfItsWholeTextOnAnyThreads) {
  std::string sample = read_file(source_path("tests/data/tokenizers/text.txt"));
  std::erase_if(sample, [](char byte) { return byte == '\0' || byte == '\r'; });
  std::string text;
  while (text.size() < 900'000) text += sample + std::to_string(text.size());
  const Path file = scratch.write("long", text);
  for (const char* name : {"gpt2.json", "llama2.model"}) {
    const auto tokenizer = stored_tokenizer(name);
    std::vector<Token> expected;
    tokenizer->encode(text, false, expected);
    for (const int threads : {1, 4}) EXPECT_TRUE(tokens_of({file}, *tokenizer, threads) == expected) << name << threads;
  }
}

TEST_F(TextCorpus, ACrlfIsOneLineBreakWhereverAReadEnds) {
  for (const std::string start : {"", "a"}) {
    std::string text = start;
    while (text.size() < 600'000) text += "\r\n";
    EXPECT_TRUE(text_of({scratch.write("crlf", text)}, 2) == start + std::string(300'000, '\n'));
  }
}

TEST_F(TextCorpus, AMarkNamesTheEncodingAndACharacterMayLieAcrossTwoReads) {
  for (const std::string start : {"", "a", "aa", "aaa"}) {
    std::string text = start;
    std::string wide = "\xFF\xFE";
    for (const char letter : start) wide += {letter, '\0'};
    for (int count = 0; count < 70'000; ++count) {
      text += "\U0001F600";
      wide += "\x3D\xD8\0\xDE"s;
    }
    EXPECT_TRUE(text_of({scratch.write("narrow", text)}) == text);
    EXPECT_TRUE(text_of({scratch.write("wide", wide)}) == text);
  }
  EXPECT_EQ(text_of({scratch.write("big", "\xFE\xFF\0h\0\r\0\n\0\xE9"s)}), "h\né");
}

TEST_F(TextCorpus, ATableGivesItsCellsWhereverAReadEnds) {
  std::mt19937 random(1);
  for (const std::string delimiter : {",", ";", "\t"}) {
    const std::vector<std::string> parts{"a", "\"", "\n ", std::string(3, delimiter[0]), "é"};
    std::string table = "id,text,more\r\n";
    std::ranges::replace(table, ',', delimiter[0]);
    std::string expected;
    for (int row = 0; row < 30'000; ++row) {
      table += std::to_string(row) + delimiter + '"';
      expected += row > 0 ? "|" : "";
      for (unsigned left = 1 + random() % 5; left > 0; --left) {
        const std::string& part = parts[random() % parts.size()];
        table += part == "\"" ? part + part : part;
        expected += part;
      }
      table += '"' + delimiter + (row % 100 == 0 ? "\n\n" : "x\r\n");
    }
    EXPECT_TRUE(text_of({scratch.write("table", table)}, 2) == expected) << delimiter;
  }
}

TEST_F(TextCorpus, ATableThatCouldBeReadInTwoWaysIsRefused) {
  EXPECT_EQ(text_of({scratch.write("bare.tsv", "text\tid\n\"Hi,\" he said\t1\n5\" nails\t2\n\"open\t3")}),
            "\"Hi,\" he said|5\" nails|\"open");
  EXPECT_EQ(text_of({scratch.write("one.csv", "text\na\n\"b,c\"")}), "a|b,c");
  EXPECT_THAT(refusal("a.tsv", "text\tid\n\"open\t1\n5\"\t2\n"),
              HasSubstr("row 2 has a quote that ends some lines later"));
  EXPECT_THAT(refusal("a.csv", "id,text\n1,a\n2,b, and c\n"),
              HasSubstr("a.csv: row 3 has 3 cells, and the header has 2"));
  EXPECT_THAT(refusal("a.csv", "id,text\n1,\"cut"), HasSubstr("row 2 has a cell whose quotes do not match"));
  EXPECT_THAT(refusal("a.csv", "text,text\na,b\n"), HasSubstr("two columns"));
  EXPECT_THAT(refusal("a.csv", "id,text\r1,a\r"), HasSubstr("CR alone"));
  EXPECT_THAT(refusal("part-0", "{\"body\": \"a\"}\n{\"body\": \"b\"}\n"), HasSubstr(R"(the first has "body")"));
}

TEST_F(TextCorpus, NamesTheEncodingOrTheLineThatItCannotRead) {
  EXPECT_THAT(refusal("a.txt.gz", "\0h\0i"s), AllOf(HasSubstr("a.txt.gz has zero bytes"), HasSubstr("iconv")));
  EXPECT_THAT(refusal("a.txt", std::string(300'000, 'a') + "caf\xE9 au lait"),
              HasSubstr("a.txt is not UTF-8 near byte 30000"));
  EXPECT_THAT(refusal("a.txt", "caf\xC3"), HasSubstr("a.txt is not UTF-8"));
  EXPECT_THAT(refusal("a.png", "\x89PNG\0\0\0"s), HasSubstr("not text"));
  EXPECT_THAT(refusal("a.txt.zst", "\x28\xB5\x2F\xFD"), HasSubstr("cut short"));
  EXPECT_THAT(refusal("a.zip", "PK\x03\x04"), HasSubstr("unpack it"));

  std::string lines;
  for (int line = 1; line < 50'000; ++line) lines += "{\"text\": \"a\"}\n";
  EXPECT_THAT(refusal("a.jsonl", lines + "{\"text\": 3}\n" + lines + "["),
              AllOf(HasSubstr("a.jsonl: line 50000"), HasSubstr("data.field")));
  EXPECT_THAT(refusal("a.json", "{\n\"text\": \"a\"}\n"), HasSubstr("Each record must be one JSON object"));
  EXPECT_THAT(refusal("a.jsonl", "{\"a\": " + std::string(100'000, '[')), HasSubstr("nested"));
  EXPECT_THAT(refusal("a.jsonl", R"({"headline": "a", "abstract": "b"})"),
              HasSubstr(R"(the first has "abstract", "headline")"));
}

TEST(Utf8, HoldsBackOnlyACharacterThatCanStillBeCompleted) {
  const std::string text = "aé中\U0001F600";
  std::vector<std::size_t> whole;
  for (std::size_t size = 0; size <= text.size(); ++size) whole.push_back(whole_characters(text.substr(0, size)));
  EXPECT_THAT(whole, ElementsAre(0, 1, 1, 3, 3, 3, 6, 6, 6, 6, 10));
  EXPECT_EQ(whole_characters("\x80\x80\x80\x80"), 4);
  EXPECT_EQ(valid_utf8("a\xE4\xB8 \0"s), "a\uFFFD \0"s);
}

}  // namespace
}  // namespace lockstep::test
