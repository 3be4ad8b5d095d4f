// Classifying text, and WordPiece.

#include "e2e/small_run.h"

namespace lockstep::test {
namespace {

class LabeledText : public SmallRun {
 protected:
  LabeledText() {
    scratch.write("tokenizer.json", R"({
      "normalizer": {"type": "BertNormalizer", "lowercase": true}, "pre_tokenizer": {"type": "BertPreTokenizer"},
      "added_tokens": [{"id": 0, "content": "[UNK]", "special": true}, {"id": 1, "content": "[CLS]", "special": true},
                       {"id": 2, "content": "[SEP]", "special": true}],
      "model": {"type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##", "max_input_chars_per_word": 9,
                "vocab": {"[UNK]": 0, "[CLS]": 1, "[SEP]": 2, "cat": 3, "##s": 4, "cafe": 5, "!": 6, "ca": 7, "中": 8}}})");
    scratch.write("c.json", R"({
      "model": {"type": "bert", "layers": 1, "heads": 2, "width": 32, "context": 12},
      "data": {"type": "labeled_text", "train": "texts.csv", "eval_fraction": 0, "tokenizer": "tokenizer.json"},
      "train": {"steps": 60, "batch_size": 4, "precision": "f32"}
    })");
    scratch.write("texts.csv", "text,label\ncats,animal\nCafé!,place\ncat!,animal\ncafes,place\n,place\n");
  }
};

TEST_F(LabeledText, WordPieceNormalizesSplitsAndTakesTheLongestPieces) {
  scratch.write("line.txt", "CATS!Café\u200b中中 catx catsssssss");
  lockstep({"tokenize", "line.txt", "--tokenizer", "tokenizer.json", "--output", "ids.bin"}).result();
  const std::string bytes = read_file(scratch / "ids.bin");
  std::vector<int> tokens;
  for (std::size_t at = 1024; at < bytes.size(); at += 2) tokens.push_back(static_cast<unsigned char>(bytes[at]));
  EXPECT_THAT(tokens, ElementsAre(1, 3, 4, 6, 5, 8, 8, 0, 0));
}

TEST_F(LabeledText, TrainsPredictsAndEmbedsAlsoAfterAnExport) {
  EXPECT_EQ(lockstep(job()).result()["dropped_samples"], 1);
  lockstep({"export", "run", "out"}).result();
  scratch.write("new.txt", "cafe\n");
  for (const char* model : {"run", "out"})
    EXPECT_EQ(lockstep({"predict", model, "new.txt"}).result()["top"][0]["label"], "place");
  // A class's number serves as well as its name.
  scratch.write("numbers.jsonl", R"({"text": "cafes", "label": 1.0})");
  EXPECT_EQ(lockstep({"eval", "out", "numbers.jsonl"}).result()["accuracy"], 1);
  scratch.write("other.csv", "text,label\ncat,animal\ncat,plant\n");
  EXPECT_THAT(lockstep({"eval", "run", "other.csv"}).error(), AllOf(HasSubstr("row 3 of"), HasSubstr(R"("plant")")));

  const auto first_embedding = [&](const std::string& lines) {
    scratch.write("lines.txt", lines);
    lockstep({"embed", "run", "lines.txt", "--output", "e.safetensors", "--set", "model.unit_length=true"}).result();
    std::vector<float> values = read_f32_tensors(scratch / "e.safetensors").at("pool");
    values.resize(32);
    return values;
  };
  EXPECT_THAT(first_embedding("cat\n" + std::string(50, '!')),
              testing::Pointwise(testing::FloatNear(1e-6), first_embedding("cat")));
  EXPECT_THAT(lockstep({"generate", "run", "--prompt", "cat"}).error(), HasSubstr("writes none"));
}

}  // namespace
}  // namespace lockstep::test
