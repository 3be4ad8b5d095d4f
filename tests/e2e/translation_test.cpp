// The encoder-decoder and the Reformer, from their files to what they generate.

#include "e2e/program.h"

namespace lockstep::test {
namespace {

class Translation : public Program {
 protected:
  /// Numbers of two digits, with the German ones' words the other way round.
  Translation() {
    const Words german{"eins", "zwei", "drei", "vier", "fünf"};
    const Words english{"one", "two", "three", "four", "five"};
    std::string sources;
    std::string targets;
    for (int number = 0; number < 25; ++number) {
      sources += german[number % 5] + " und " + german[number / 5] + "\n";
      targets += "it is " + english[number / 5] + " " + english[number % 5] + " .\n";
    }
    scratch.write("de", sources);
    scratch.write("en", targets);
    scratch.write("job.json", R"({"model": {"type": "seq2seq", "layers": 1, "heads": 2, "width": 32, "context": 40},
      "data": {"type": "parallel_text", "train": {"source": "de", "target": "en"}, "eval": {"source": "de", "target": "en"}},
      "train": {"steps": 6, "batch_size": 8, "precision": "f32"}})");
  }

  Outcome train(const std::string& folder, const Words& settings, int ranks = 1, const Words& options = {}) const {
    return lockstep(Words{"train", "job.json", "--threads", "1", "--output", folder} + set(settings) + options, ranks);
  }
};

TEST_F(Translation, LearnsAndTranslatesAFileInOrderWithTheVocabularyThatItTrained) {
  const Words settings{"train.steps=400", "model.dropout=0", "train.bleu=true",
                       R"(checkpoint.best={"metric": "bleu"})"};
  const Json evaluation = train("run", settings, 2).result()["eval"];
  EXPECT_EQ(evaluation["accuracy"], 1);
  EXPECT_EQ(evaluation["bleu"], 100);
  EXPECT_EQ(evaluation["samples"], 25);

  const auto generate = [&](const Words& options) {
    return lockstep(Words{"generate", "run/checkpoints/best", "--threads", "1"} + options);
  };
  EXPECT_EQ(generate({"--input", "de"}).out, read_file(scratch / "en"));
  scratch.write("gaps", "zwei und fünf \r\n\r\neins und eins");
  EXPECT_EQ(generate({"--input", "gaps", "--beams", "1"}).out, "it is five two .\n\nit is one one .\n");
  EXPECT_THAT(generate({"--prompt", std::string(40, '#')}).error(), HasSubstr("the model's context is 40"));

  scratch.write("other.tsv", "zwei und fünf\tit is five two or so .\n");
  const Json other = lockstep({"eval", "run", "--bleu", "--threads", "1", "--set", "data.eval=other.tsv"}).result();
  EXPECT_NEAR(other["bleu"], 100 * std::exp(1 - 7. / 5) * std::pow(3. / 4 * 2 / 3 * 1 / 2, 0.25), 1e-4);
}

TEST_F(Translation, AShortAndALongPairWeighByTheirTokensOnAnyRanks) {
  scratch.write("two.tsv", "a\tb\n" + std::string(29, 'c') + "\t" + std::string(29, 'd') + "\n");
  const Words settings{
      R"(data={"type": "parallel_text", "train": "two.tsv", "eval_fraction": 0, "tokenizer": "bytes"})",
      "train.batch_size=2", "train.steps=2", R"(optimizer={"type": "sgd", "learning_rate": 1})"};
  train("whole", settings).result();
  train("turns", settings + Words{"train.micro_batch_size=1"}).result();
  train("ranks", settings, 2).result();
  for (const char* run : {"turns", "ranks"}) {
    const auto weights = read_f32_tensors(newest_checkpoint(run) / "model.safetensors");
    for (const auto& [name, expected] : read_f32_tensors(newest_checkpoint("whole") / "model.safetensors")) {
      EXPECT_THAT(weights.at(name), testing::Pointwise(testing::FloatNear(5e-6F), expected)) << run << ": " << name;
    }
  }
}

TEST_F(Translation, ResumesToTheSameBytesWithAdafactorAndHashing) {
  const Words settings{"optimizer.type=adafactor", "model.attention=hashed", "model.hashed_chunk=2",
                       "model.reversible=true"};
  train("whole", settings).result();
  train("parts", settings, 1, {"--stop-after", "4"}).result();
  EXPECT_THAT(train("parts", settings).err,
              AllOf(HasSubstr("resuming from step 4"), Not(HasSubstr("training a vocabulary"))));
  for (const char* file : {"model.safetensors", "optimizer.safetensors", "tokenizer.model"}) {
    EXPECT_TRUE(read_file(newest_checkpoint("parts") / file) == read_file(newest_checkpoint("whole") / file)) << file;
  }
  EXPECT_THAT(lockstep({"export", "whole", "out"}).error(), HasSubstr("can be exported"));
}

TEST_F(Translation, EvaluatesWithAShorterContext) {
  const Json trained = train("run", {}).result()["eval"];
  EXPECT_EQ(lockstep({"eval", "run", "--threads", "1", "--set", "model.context=30"}).result()["loss"], trained["loss"]);
}

TEST_F(Translation, SaysWhenNoPairIsHeldOutAndWhenCellsAreQuoted) {
  scratch.write("sheet.tsv", "eins\tone\t\t\n\"er sagt \"\"ja\"\"\"\the agrees\n");
  EXPECT_THAT(
      train("run",
            {R"(data={"type": "parallel_text", "train": "sheet.tsv", "eval_fraction": 1e-6, "tokenizer": "bytes"})"})
          .err,
      AllOf(HasSubstr("2 pairs, 0 of them held out"), HasSubstr("nothing is evaluated"), HasSubstr("cells in quotes")));
}

TEST_F(Translation, UnequalFilesAreRefusedOnceOnAnyRanks) {
  scratch.write("en", "one\n");
  EXPECT_THAT(train("run", {}, 2).error(), AllOf(HasSubstr("data.train"), HasSubstr("25 lines"), HasSubstr("1 line;")));
}

TEST_F(Translation, AReformerWritesOnPastItsFirstChunks) {
  std::string text;
  for (int line = 0; line < 100; ++line) text += "abcdefg ";
  scratch.write("text", text);
  train("run",
        {R"(model={"type": "reformer", "layers": 2, "width": 32, "context": 32, "local_chunk": 4, "hashed_chunk": 4})",
         R"(data={"type": "text", "train": "text"})", "train.steps=100"})
      .result();
  EXPECT_EQ(lockstep({"generate", "run", "--prompt", "abc", "--max-tokens", "28", "--threads", "1"}).out,
            text.substr(0, 31) + "\n");
}

}  // namespace
}  // namespace lockstep::test
