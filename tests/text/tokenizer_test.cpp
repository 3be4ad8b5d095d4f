#include "lockstep/text/tokenizer.h"

#include <fmt/format.h>

#include <iterator>
#include <random>
#include <sstream>

#include "support/files.h"

namespace lockstep::test {
namespace {

using Tokens = std::vector<Token>;
using SharedTokenizer = std::shared_ptr<const Tokenizer>;

Path tokenizer_fixture(const std::string& name) { return source_path("tests/data/tokenizers/" + name); }
TokenizerFiles fixture_files(const std::string& name) { return read_tokenizer_files(tokenizer_fixture(name)); }
SharedTokenizer fixture_tokenizer(const std::string& name) { return Tokenizer::make(fixture_files(name)); }
std::string fixture_text() { return read_file(tokenizer_fixture("text.txt")); }

const std::vector<std::string> kTokenizerFixtures{"gpt2.json",       "smollm2.json",   "llama3.json",
                                                  "prefixed.json",   "composing.json", "metaspace.json",
                                                  "prepending.json", "llama2.model",   "unigram.model"};

/// They add to llama2.model what metaspace.json has.
constexpr const char* kLlamaSettings = R"({"tokenizer_class": "LlamaTokenizer", "bos_token": "<s>", "eos_token": "</s>",
    "unk_token": "<unk>", "added_tokens_decoder": {"700": {"content": "<mask>", "lstrip": true, "special": true}},
    "additional_special_tokens": ["<|im_end|>"]})";

Tokens tokens_of(const SharedTokenizer& tokenizer, std::string_view text) {
  Tokens tokens;
  tokenizer->encode(text, false, tokens);
  return tokens;
}

std::string decoded(const SharedTokenizer& tokenizer, const Tokens& tokens) {
  std::string text;
  for (std::size_t at = 0; at < tokens.size(); ++at) tokenizer->decode(tokens[at], at == 0, text);
  return text;
}

/// A fixture in which the first `from` has become `to`.
TokenizerFiles edited_fixture(const std::string& name, const std::string& from, const std::string& to) {
  TokenizerFiles files = fixture_files(name);
  std::string& content = files.begin()->second;
  content.replace(content.find(from), from.size(), to);
  return files;
}

TokenizerFiles with_settings(TokenizerFiles files, const std::string& settings) {
  files["tokenizer_config.json"] = settings;
  return files;
}

/// `pattern` is as JSON spells it.
TokenizerFiles splitting_on(const std::string& pattern) {
  return edited_fixture("llama3.json", R"("Regex":")", fmt::format(R"("Regex":"{}","was":")", pattern));
}

std::string refusal_to_make(const TokenizerFiles& files) {
  return refusal_of([&] { Tokenizer::make(files); });
}

std::string trained_on(const std::string& corpus, int64_t vocabulary, bool at_most = false, int threads = 1) {
  std::istringstream lines(corpus);
  return train_vocabulary([&](std::string& line) { return !std::getline(lines, line).fail(); }, vocabulary, at_most,
                          threads);
}

SharedTokenizer from_pieces(const std::string& model) { return Tokenizer::make({{"tokenizer.model", model}}); }

/// Dense in what makes the borders of words, and in broken UTF-8.
std::string awkward_text(std::mt19937& random) {
  static const std::vector<std::string> parts{" ",
                                              " ",
                                              "  ",
                                              "\n",
                                              "\n",
                                              "\r\n",
                                              "\t",
                                              "\u3000",
                                              "\u180E",
                                              "the",
                                              "brown",
                                              " fox",
                                              "b",
                                              "'",
                                              "'ll",
                                              "s",
                                              "1",
                                              "234",
                                              ".",
                                              ");",
                                              "\u4ECA\u5929",
                                              "\u3002",
                                              "\u0301",
                                              "\u0100",
                                              std::string(1, '\0'),
                                              "<|im",
                                              "_start|>",
                                              "<|im_end|>",
                                              "<mask>",
                                              "<|endoftext|>",
                                              "</s>",
                                              "\xFF",
                                              "\xE4\xBB",
                                              "\x80",
                                              "\xED\xA0\x80",
                                              "\xF4\x90\x80\x80",
                                              "\xC0\x80"};
  std::string text;
  for (unsigned left = random() % 60; left > 0; --left) text += parts[random() % parts.size()];
  return text;
}

SharedTokenizer exported_and_read(const SharedTokenizer& tokenizer) {
  const ScratchFolder folder;
  for (const auto& [name, content] : tokenizer->files_for_transformers()) folder.write(name, content);
  return Tokenizer::make(read_tokenizer_files(folder.path()));
}

std::map<std::string, SharedTokenizer> every_tokenizer() {
  std::map<std::string, SharedTokenizer> all{{"bytes", Tokenizer::make({})},
                                             {"trained", from_pieces(trained_on(fixture_text(), 1000))}};
  all["exported bytes"] = exported_and_read(all["bytes"]);
  for (const std::string& name : kTokenizerFixtures) all[name] = fixture_tokenizer(name);
  all["pieces of a folder"] = Tokenizer::make(with_settings(fixture_files("llama2.model"), kLlamaSettings));
  all["split and prefix"] =
      Tokenizer::make(edited_fixture("llama3.json", R"("add_prefix_space":false)", R"("add_prefix_space":true)"));
  return all;
}

TEST(Tokenizer, GivesTheIdsOfTheLibraries) {
  for (const std::string& name : kTokenizerFixtures) {
    std::istringstream ids(read_file(tokenizer_fixture(name).replace_extension(".ids")));
    const Tokens expected{std::istream_iterator<Token>(ids), {}};
    EXPECT_EQ(tokens_of(fixture_tokenizer(name), fixture_text()), expected) << name;
  }
}

TEST(Tokenizer, TakesBytesAsTheyAre) {
  const SharedTokenizer bytes = Tokenizer::make({});
  EXPECT_EQ(bytes->vocabulary(), 256);
  EXPECT_EQ(bytes->end_of_text(), 0);
  EXPECT_THAT(tokens_of(bytes, "a\u0100\xFF"), ElementsAre(97, 0xC4, 0x80, 255));
}

TEST(Tokenizer, DecodesWhatItEncoded) {
  const auto all = every_tokenizer();
  for (const char* name : {"bytes", "exported bytes", "gpt2.json", "llama3.json", "llama2.model", "trained"}) {
    std::mt19937 random(1);
    for (int round = 0; round < 300; ++round) {
      const std::string text = awkward_text(random);
      ASSERT_EQ(decoded(all.at(name), tokens_of(all.at(name), text)), text) << name;
    }
  }
}

TEST(Tokenizer, DecodesNothingOutsideTheVocabulary) {
  for (const auto& [name, tokenizer] : every_tokenizer())
    EXPECT_EQ(decoded(tokenizer, {-1, static_cast<Token>(tokenizer->vocabulary())}), "") << name;
}

TEST(Tokenizer, CutsChangeNoToken) {
  for (const auto& [name, tokenizer] : every_tokenizer()) {
    std::mt19937 random(2);
    int cuts = 0;
    for (int round = 0; round < 300; ++round) {
      const std::string text = awkward_text(random);
      Tokens tokens;
      std::size_t done = 0;
      for (std::size_t seen = 0; seen <= text.size(); seen += 1 + random() % 4) {
        const std::size_t cut = tokenizer->last_cut(text.substr(done, seen - done));
        if (cut == 0) continue;
        tokenizer->encode(text.substr(done, cut), done > 0, tokens);
        done += cut;
        ++cuts;
      }
      tokenizer->encode(text.substr(done), done > 0, tokens);
      ASSERT_EQ(tokens, tokens_of(tokenizer, text)) << name << " " << testing::PrintToString(text);
    }
    EXPECT_GT(cuts, 100) << name;
  }
}

TEST(Tokenizer, FindsACutNearTheEndOfProseAndCode) {
  for (const auto& [name, tokenizer] : every_tokenizer()) {
    for (const char* line : {"It is late.\n", "\u4ECA\u5929\u5929\u6C14\u3002\n", "\tf(x[1]);\r\n"}) {
      std::string text;
      while (text.size() < 5000) text += line;
      EXPECT_GT(tokenizer->last_cut(text), text.size() - 100) << name << " " << line;
      EXPECT_GT(tokenizer->last_cut(text + std::string(20'000, 'a')), text.size() - 100) << name << " " << line;
    }
  }
}

TEST(Tokenizer, FindsNoCutWhereNoneIsSure) {
  EXPECT_EQ(fixture_tokenizer("gpt2.json")->last_cut(std::string(5000, 'a')), 0);
  EXPECT_EQ(fixture_tokenizer("llama2.model")->last_cut(std::string(5000, 'a')), 0);
  EXPECT_EQ(Tokenizer::make(splitting_on("..."))->last_cut(fixture_text()), 0);
}

TEST(Tokenizer, ReadsItsOwnExport) {
  std::mt19937 random(3);
  std::string text = fixture_text();
  for (int round = 0; round < 20; ++round) text += awkward_text(random);
  for (const auto& [name, tokenizer] : every_tokenizer()) {
    SCOPED_TRACE(name);
    const SharedTokenizer again = exported_and_read(tokenizer);
    EXPECT_EQ(tokens_of(again, text), tokens_of(tokenizer, text));
    EXPECT_EQ(again->vocabulary(), tokenizer->vocabulary());
    EXPECT_EQ(again->end_of_text(), tokenizer->end_of_text());
    EXPECT_EQ(again->start_of_text(), tokenizer->start_of_text());
  }
}

TEST(Tokenizer, FindsItsFiles) {
  const ScratchFolder folder;
  folder.write("tokenizer_config.json", "{}");
  EXPECT_TRUE(read_tokenizer_files(folder.path()).empty());
  const std::string json = read_file(tokenizer_fixture("gpt2.json"));
  EXPECT_EQ(read_tokenizer_files(folder.write("other", json)), (TokenizerFiles{{"tokenizer.json", json}}));
  EXPECT_EQ(read_tokenizer_files(folder.write("tokenizer.json", json)).size(), 2);
  folder.write("tokenizer.model", read_file(tokenizer_fixture("llama2.model")));
  EXPECT_EQ(Tokenizer::make(read_tokenizer_files(folder.path()))->vocabulary(), 601);
  folder.write("tokenizer.json", R"({"model":{"type":"BPE","byte_fallback":true}})");
  EXPECT_EQ(Tokenizer::make(read_tokenizer_files(folder.path()))->vocabulary(), 700);
  EXPECT_THAT(refusal_of([&] { read_tokenizer_files(folder / "missing"); }), HasSubstr("missing"));
  std::filesystem::resize_file(folder / "tokenizer.json", 65 << 20);
  EXPECT_THAT(refusal_of([&] { read_tokenizer_files(folder.path()); }), HasSubstr("tokenizer.json"));
}

TEST(TokenizerJson, FindsTheEndAndTheStartOfText) {
  const TokenizerFiles smollm2 = fixture_files("smollm2.json");
  EXPECT_EQ(Tokenizer::make(smollm2)->end_of_text(), 600);
  EXPECT_EQ(Tokenizer::make(with_settings(smollm2, R"({"eos_token":"<|im_end|>"})"))->end_of_text(), 602);
  TokenizerFiles mapped = smollm2;
  mapped["special_tokens_map.json"] = R"({"eos_token":{"content":"<|im_start|>"}})";
  EXPECT_EQ(Tokenizer::make(mapped)->end_of_text(), 601);
  EXPECT_EQ(fixture_tokenizer("prefixed.json")->end_of_text(), std::nullopt);

  EXPECT_EQ(fixture_tokenizer("llama3.json")->start_of_text(), 601);
  const std::string asking = R"({"bos_token":"<|im_start|>","add_bos_token":true})";
  EXPECT_EQ(Tokenizer::make(with_settings(smollm2, asking))->start_of_text(), std::nullopt);
}

TEST(TokenizerJson, HeedsTheAddedTokensOfTheSettings) {
  const TokenizerFiles gpt2 = fixture_files("gpt2.json");
  const std::string listed = R"({"added_tokens_decoder":{"601":{"content":"<a>"}},"pad_token":"<b>"})";
  EXPECT_THAT(tokens_of(Tokenizer::make(with_settings(gpt2, listed)), "<b><a>"), ElementsAre(602, 601));
  const SharedTokenizer splitting = Tokenizer::make(with_settings(gpt2, R"({"split_special_tokens":true})"));
  EXPECT_GT(tokens_of(splitting, "<|endoftext|>").size(), 1);
}

TEST(TokenizerFolder, OlderAddedTokensAndNamedChatTemplatesAreReadAndExported) {
  const ScratchFolder scratch;
  scratch.write("tokenizer.model", read_file(tokenizer_fixture("llama2.model")));
  scratch.write("tokenizer_config.json", R"({"tokenizer_class": "LlamaTokenizer"})");
  scratch.write("added_tokens.json", R"({"<|im_start|>": 700})");
  scratch.write("chat_template.jinja", "usual");
  scratch.write("additional_chat_templates/tool_use.jinja", "tools");
  const auto tokenizer = Tokenizer::make(read_tokenizer_files(scratch.path()));
  EXPECT_THAT(tokens_of(exported_and_read(tokenizer), "<|im_start|>"), ElementsAre(700));
  EXPECT_EQ(
      nlohmann::json::parse(tokenizer->files_for_transformers().at("tokenizer_config.json"))["chat_template"].dump(),
      R"([{"name":"default","template":"usual"},{"name":"tool_use","template":"tools"}])");
  scratch.write("tokenizer_config.json", R"({"add_eos_token": true})");
  EXPECT_THAT(refusal_of([&] { Tokenizer::make(read_tokenizer_files(scratch.path())); }), HasSubstr("add_eos_token"));
}

TEST(TokenizerJson, TheSettingsOfAFamilysClassDecideTheSpaceInFront) {
  const auto gpt2 = Tokenizer::make(
      with_settings(fixture_files("gpt2.json"), R"({"tokenizer_class":"GPT2Tokenizer","add_prefix_space":true})"));
  EXPECT_EQ(tokens_of(gpt2, "the"), tokens_of(fixture_tokenizer("gpt2.json"), " the"));
  EXPECT_EQ(tokens_of(exported_and_read(gpt2), "the"), tokens_of(gpt2, "the"));
  const auto llama =
      Tokenizer::make(with_settings(fixture_files("prepending.json"), R"({"tokenizer_class":"LlamaTokenizer"})"));
  EXPECT_EQ(tokens_of(llama, " a</s>b"), tokens_of(fixture_tokenizer("metaspace.json"), " a</s>b"));
}

TEST(TokenizerJson, RefusesWhatItLacksByName) {
  const std::vector<std::array<std::string, 3>> edits{
      {R"("normalizer":null)", R"("normalizer":{"type":"NFKD"})", "the normalizer NFKD"},
      {R"("type":"BPE")", R"("type":"WordPiece")", "the model WordPiece"},
      {R"("dropout":null)", R"("dropout":0.1)", "dropout"},
      {R"("byte_fallback":false)", R"("byte_fallback":true)", "byte_fallback"},
      {R"("end_of_word_suffix":null)", R"("end_of_word_suffix":"</w>")", "end_of_word_suffix"},
      {R"("type":"Split")", R"("type":"Metaspace")", "the pre-tokenizer Metaspace"},
      {R"("type":"ByteLevel")", R"("type":"Digits")", "or the pre-tokenizer ByteLevel"},
      {"Isolated", "Removed", "Removed"},
      {R"("invert":false)", R"("invert":true)", "invert"},
      {R"("single_word":false)", R"("single_word":true)", "single_word"},
      {"TemplateProcessing", "BertProcessing", "BertProcessing"},
      {R"(}],"pair")", R"(},{"SpecialToken":{}}],"pair")", "a token at the end"},
      {R"("decoder":{"type":"ByteLevel")", R"("decoder":{"type":"CTC")", "the decoder CTC"}};
  for (const auto& [from, to, name] : edits) {
    EXPECT_THAT(refusal_to_make(edited_fixture("llama3.json", from, to)),
                AllOf(HasSubstr(name), HasSubstr("which Lockstep lacks; use")));
  }
}

TEST(TokenizerJson, RefusesIdsThatContradictEachOther) {
  const std::vector<std::array<std::string, 3>> edits{{R"("!":0)", R"("!":1)", "an id of its own"},
                                                      {R"("!":0)", R"("!":4294967296)", "an id of its own"},
                                                      {R"("id":601)", R"("id":7)", "its place gives it 601"},
                                                      {"[601]", "[603]", "not in the vocabulary"},
                                                      {R"("merges":[)", R"("merges":["a",)", "not two tokens"},
                                                      {R"("merges":[)", R"("merges":["~ ~~",)", "not in its vocab"}};
  for (const auto& [from, to, cause] : edits)
    EXPECT_THAT(refusal_to_make(edited_fixture("llama3.json", from, to)), HasSubstr(cause));
}

TEST(TokenizerJson, RefusesPatternsThatPcre2ReadsDifferently) {
  for (const char* pattern :
       {R"(\\h)", R"(\\w+)", R"(\\p{Han})", "[a-z&&b]", "[a[b]]", "a{1,3}+", "a{,3}", "(?m).", R"(\\C)"})
    EXPECT_THAT(refusal_to_make(splitting_on(pattern)), HasSubstr("syntax that Lockstep lacks")) << pattern;
  EXPECT_THAT(refusal_to_make(splitting_on("(a")), HasSubstr("parenthesis"));
}

TEST(TokenizerJson, BoundsTheCostOfAPattern) {
  const SharedTokenizer tokenizer = Tokenizer::make(splitting_on("(a|aa)+$"));
  EXPECT_THAT(refusal_of([&] { tokens_of(tokenizer, std::string(80, 'a') + "b"); }), HasSubstr("costs too much"));
}

TEST(TokenizerJson, SplitsAtEmptyMatches) {
  const SharedTokenizer tokenizer = Tokenizer::make(splitting_on("x*"));
  ASSERT_LT(tokens_of(fixture_tokenizer("llama3.json"), "123").size(), 3);
  EXPECT_EQ(tokens_of(tokenizer, "123").size(), 3);
}

TEST(TokenizerJson, TakesAByteOrderMarkAndNamesUtf16) {
  EXPECT_EQ(Tokenizer::make(edited_fixture("gpt2.json", "{", "\xEF\xBB\xBF{"))->vocabulary(), 601);
  EXPECT_THAT(refusal_to_make({{"tokenizer.json", std::string("\xFF\xFE{\0}\0", 6)}}), HasSubstr("UTF-16"));
}

// In quadratic time this would take longer than a test may.
TEST(TokenizerJson, MergesAVastWord) {
  const SharedTokenizer tokenizer = fixture_tokenizer("llama3.json");
  const std::string word(2'000'000, ' ');
  const Tokens tokens = tokens_of(tokenizer, word);
  EXPECT_LE(tokens.size(), word.size() / 2);
  EXPECT_TRUE(decoded(tokenizer, tokens) == word);
}

TEST(TokenizerPieces, StartsATextOnlyWhereTheSettingsAsk) {
  const TokenizerFiles files = fixture_files("llama2.model");
  EXPECT_EQ(Tokenizer::make(files)->start_of_text(), std::nullopt);
  const SharedTokenizer asked = Tokenizer::make(with_settings(files, R"({"add_bos_token":true})"));
  EXPECT_EQ(asked->start_of_text(), 1);
  EXPECT_EQ(asked->end_of_text(), 2);
  EXPECT_EQ(exported_and_read(asked)->start_of_text(), 1);
  EXPECT_EQ(Tokenizer::make(with_settings(files, R"({"eos_token":"<end>"})"))->end_of_text(), 700);
}

TEST(TokenizerPieces, MatchesTheAddedTokensOfItsFolderAsTransformersDoes) {
  const SharedTokenizer pieces = Tokenizer::make(with_settings(fixture_files("llama2.model"), kLlamaSettings));
  const SharedTokenizer theirs = fixture_tokenizer("metaspace.json");
  EXPECT_EQ(pieces->tokens_added(), 2);
  EXPECT_EQ(tokens_of(pieces, fixture_text()), tokens_of(theirs, fixture_text()));
  EXPECT_EQ(decoded(pieces, tokens_of(pieces, "a</s> b<|im_end|>")), "a</s> b<|im_end|>");
  for (Token token = 0; token < theirs->vocabulary(); ++token)
    ASSERT_EQ(pieces->spelling(token), theirs->spelling(token));
}

TEST(TokenizerPieces, AnExportSaysWhatItAddsForLlamaCpp) {
  const auto settings = [](const SharedTokenizer& tokenizer) {
    return tokenizer->files_for_transformers().at("tokenizer_config.json");
  };
  EXPECT_THAT(settings(from_pieces(trained_on(fixture_text(), 1000))),
              AllOf(HasSubstr(R"("add_bos_token": false)"), HasSubstr(R"("add_prefix_space": false)")));
  EXPECT_THAT(settings(fixture_tokenizer("llama2.model")), HasSubstr(R"("add_prefix_space": true)"));
  EXPECT_THAT(settings(fixture_tokenizer("llama3.json")), HasSubstr(R"("add_bos_token": true)"));
}

TEST(TokenizerPieces, DecodesThePrefixOnlyWithinAText) {
  const SharedTokenizer tokenizer = fixture_tokenizer("llama2.model");
  Tokens tokens = tokens_of(tokenizer, "the");
  EXPECT_EQ(decoded(tokenizer, tokens), "the");
  tokens.insert(tokens.begin(), 2);
  EXPECT_EQ(decoded(tokenizer, tokens), " the");
}

TEST(TokenizerPieces, ConvertsOnlyWhatStaysExact) {
  EXPECT_TRUE(fixture_tokenizer("llama2.model")->files_for_transformers().contains("tokenizer.json"));
  EXPECT_EQ(fixture_tokenizer("unigram.model")->files_for_transformers(), fixture_files("unigram.model"));
}

TEST(TokenizerPieces, RefusesANormalizerThatPointsOutsideItsTable) {
  std::string model = read_file(tokenizer_fixture("unigram.model"));
  const std::string trie_size("\0\4\0\0", 4);
  model.replace(model.find(trie_size) + trie_size.size(), 4, "\xFF\xFF\xFF\x7F");
  EXPECT_THAT(refusal_of([&] { from_pieces(model); }), HasSubstr("table is damaged"));
}

TEST(TokenizerTraining, IsQuietAndTheSameOnAnyThreads) {
  testing::internal::CaptureStderr();
  const std::string model = trained_on(fixture_text(), 1000);
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
  EXPECT_TRUE(model == trained_on(fixture_text(), 1000, false, 3));
  const SharedTokenizer tokenizer = from_pieces(model);
  EXPECT_EQ(tokenizer->vocabulary(), 1000);
  EXPECT_EQ(tokenizer->end_of_text(), 2);
  EXPECT_LT(tokens_of(tokenizer, fixture_text()).size(), fixture_text().size() / 2);
}

TEST(TokenizerTraining, NamesTheSizeThatWouldWork) {
  const std::string corpus = "the cat sat\non the mat\n";
  const auto advice = [&](int64_t vocabulary, const std::string& bound) {
    const std::string message = refusal_of([&] { trained_on(corpus, vocabulary); });
    return std::stoll(message.substr(message.find(bound) + bound.size()));
  };
  const int64_t least = advice(10, "at least ");
  const int64_t most = advice(5000, "at most ");
  EXPECT_EQ(advice(least - 1, "at least "), least);
  EXPECT_EQ(advice(most + 1, "at most "), most);
  for (const int64_t size : {least, most}) EXPECT_EQ(from_pieces(trained_on(corpus, size))->vocabulary(), size);
  EXPECT_EQ(from_pieces(trained_on(corpus, 5000, true))->vocabulary(), most);
  EXPECT_THAT(refusal_of([] { trained_on("\n\n", 300); }), HasSubstr("no text"));
}

TEST(TokenizerTraining, LearnsFromLongLines) {
  std::string line;
  while (line.size() < 100'000) line += "walrus ";
  EXPECT_EQ(tokens_of(from_pieces(trained_on(line, 400, true)), " walrus").size(), 1);
}

}  // namespace
}  // namespace lockstep::test
