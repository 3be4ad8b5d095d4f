#include "lockstep/text/corpus.h"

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

TEST_F(TextCorpus, NamesTheEncodingOrTheLineThatItCannotRead) {
  EXPECT_THAT(refusal("a.txt", "\xFF\xFEh\0i\0"s), AllOf(HasSubstr("a.txt is UTF-16"), HasSubstr("iconv")));
  EXPECT_THAT(refusal("a.txt.gz", "\0h\0i"s), HasSubstr("a.txt.gz is UTF-16BE"));
  EXPECT_THAT(refusal("a.txt", "\xFF\xFE\0\0h\0\0\0"s), HasSubstr("UTF-32"));
  EXPECT_THAT(refusal("a.png", "\x89PNG\0\0\0"s), HasSubstr("not text"));
  EXPECT_THAT(refusal("a.txt.zst", "\x28\xB5\x2F\xFD"), HasSubstr("unpack it"));

  std::string lines;
  for (int line = 1; line < 50'000; ++line) lines += "{\"text\": \"a\"}\n";
  EXPECT_THAT(refusal("a.jsonl", lines + "{\"content\": \"a\"}\n" + lines + "["),
              AllOf(HasSubstr("a.jsonl: line 50000"), HasSubstr("data.field")));
  EXPECT_THAT(refusal("a.json", "[\n{\"text\": \"a\"}\n]"), HasSubstr("Each line must be one JSON object"));
  EXPECT_THAT(refusal("a.jsonl", std::string(100'000, '[')), HasSubstr("nested"));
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
