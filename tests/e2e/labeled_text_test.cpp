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
  EXPECT_EQ(Json::parse(read_file(scratch / "out/tokenizer_config.json"))["model_max_length"], 12);
  scratch.write("new.csv", "id,text\ncats,cafe\n");
  const Json of_record = lockstep({"predict", "run", "new.csv"}).result();
  EXPECT_EQ(of_record["record"], 1);
  EXPECT_EQ(of_record["top"], lockstep({"predict", "run", "new.txt"}).result()["top"]);
  lockstep(job({R"(model={"pretrained": "out", "lora": {}})", "train.steps=1"}, "adapted")).result();
  lockstep({"export", "adapted", "adapter", "--format", "peft"}).result();
  EXPECT_EQ(lockstep({"predict", "adapter", "new.txt"}).result()["top"][0]["label"], "place");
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

TEST_F(LabeledText, LabelsAreClassesOnlyAsTheyWereMeant) {
  const auto train_on = [&](const std::string& one, const std::string& other, const Words& settings = {}) {
    scratch.write("texts.csv", "text,label\ncat," + one + "\ncafe," + other + "\n");
    return lockstep(job(settings + Words{"train.steps=1"}) + Words{"--fresh"});
  };
  const auto classes = [&] { return Json::parse(read_file(scratch / "run/config.json"))["model"]["classes"]; };
  EXPECT_THAT(train_on("200", "404").err, HasSubstr(R"("200" 1, "404" 1)"));
  EXPECT_EQ(classes(), 2);
  train_on("0", "2").result();
  EXPECT_EQ(classes(), 3);
  EXPECT_THAT(train_on("Pos", "pos").error(), AllOf(HasSubstr("row 2 of"), HasSubstr("row 3 of")));
  EXPECT_THAT(train_on("Спам", "спам").error(), HasSubstr("correct one"));
  EXPECT_THAT(train_on("caf\u00e9", "cafe\u0301").error(), HasSubstr("correct one"));
  EXPECT_THAT(train_on("-1", "1").error(), HasSubstr("model.class_names"));
  train_on("-1", "1", {R"(model.class_names=["-1", "1"])"}).result();
  EXPECT_EQ(classes(), 2);

  lockstep({"init", "mine", "--data", "texts.csv"}).result();
  EXPECT_THAT(read_file(scratch / "mine.json"), HasSubstr(R"("type": "labeled_text")"));
}

}  // namespace
}  // namespace lockstep::test
