// Mixes, named evaluation sets, multiple choice and early stopping.

#include <algorithm>

#include "e2e/small_run.h"

namespace lockstep::test {
namespace {

class Evaluation : public SmallRun {
 protected:
  Evaluation() {
    text("fox.txt");
    text("digits.txt", "0123456789");
    text("fox_test.txt", "brown fox the quick ");
    text("digits_test.txt", "5678901234");
    // The third has the wrong answer marked.
    scratch.write("quiz.jsonl", R"({"question": "the quick", "choices": ["zzzzz", "brown"], "answer": 1}
{"question": "quick brown", "choices": ["fox the", "9 z 1 q", "x"], "answer": 0}
{"question": "fox the", "choices": ["quick", "jjjjj"], "answer": 1}
)");
  }

  /// The steps of a set's `eval` records.
  std::vector<int> evaluated(const std::string& set = "", const std::string& folder = "run") const {
    std::vector<int> steps;
    for (const Json& record : metrics(folder)) {
      if (record["split"] == "eval" && record.value("set", "") == set) steps.push_back(record["step"]);
    }
    return steps;
  }

  const std::string mix =
      R"(data={"type": "text", "train": [{"path": "fox.txt", "weight": 3}, {"path": "digits.txt", "weight": 1}],
      "eval": {"fox": "fox_test.txt", "digits": "digits_test.txt", "quiz": {"choices": "quiz.jsonl"}}})";
};

TEST_F(Evaluation, AMixGivesTheSameBytesOnAnyRanksAndThroughAResume) {
  const Words settings{mix, "train.tokens=2500", "train.reproducible=true", "train.micro_batch_size=3",
                       "train.eval_every=10"};
  const Outcome whole = lockstep(job(settings, "whole"));
  EXPECT_EQ(whole.result()["step"], 20);  // Of 8 x 16 tokens.
  EXPECT_THAT(whole.err, HasSubstr("fox.txt: 75% of the mix; its 250 samples will be repeated 0.48 times"));
  lockstep(job(settings) + Words{"--stop-after", "7"}, 3).result();
  EXPECT_THAT(
      lockstep(job(settings +
                   Words{R"(data.train=[{"path": "fox.txt", "weight": 1}, {"path": "digits.txt", "weight": 1}])"}))
          .error(),
      HasSubstr("data.train was"));
  EXPECT_EQ(lockstep(job(settings), 3).result()["eval"]["set"], "fox");
  EXPECT_EQ(state("run"), state("whole"));
  for (const char* set : {"fox", "digits", "quiz"}) EXPECT_THAT(evaluated(set), ElementsAre(10, 20)) << set;

  // Each set scores as it does alone, and needs no training file.
  std::filesystem::remove(scratch / "fox.txt");
  const std::vector<Json> records = metrics("run");
  EXPECT_EQ(std::ranges::count(lockstep({"eval", "run"}).out, '\n'), 3);
  EXPECT_NEAR(lockstep({"eval", "run", "digits_test.txt"}).result()["loss"], records[records.size() - 2]["loss"], 1e-5);
  EXPECT_NEAR(lockstep({"eval", "run", "--choices", "quiz.jsonl"}).result()["loss"], records.back()["loss"], 1e-5);
}

TEST_F(Evaluation, QuestionsInEveryFormGetTheAnswersThatTheModelHasLearned) {
  lockstep(job({text(), "train.steps=150"})).result();
  scratch.write("swag.json", R"([{"ctx": "the quick", "endings": ["zzzzz", "brown"], "label": "1"},
      {"ctx": "quick brown", "endings": ["fox the", "9 z 1 q", "x"], "label": 0}, {"ctx": "fox the", "endings": ["quick", "jjjjj"], "label": 1}])");
  scratch.write("quiz.csv",
                "\xEF\xBB\xBFquestion,choices,answer\r\n"
                R"(the quick,"[""zzzzz"", ""brown""]",1
quick brown,"[""fox the"", ""9 z 1 q"", ""x""]",0
fox the,"[""quick"", ""jjjjj""]",1
)");
  const Json result = lockstep({"eval", "run", "--choices", "quiz.jsonl"}).result();
  EXPECT_EQ(result["samples"], 3);
  EXPECT_EQ(result["normalized_accuracy"], 2. / 3);
  for (const char* file : {"swag.json", "quiz.csv"})
    EXPECT_EQ(lockstep({"eval", "run", "--choices", file}).result(), result) << file;
  const Json in_pieces =
      lockstep(
          Words{"eval", "run", "--choices", "quiz.jsonl"} + set({"train.micro_batch_size=2", "train.loss_chunk=5"}), 2)
          .result();
  EXPECT_EQ(in_pieces["accuracy"], result["accuracy"]);
  EXPECT_NEAR(in_pieces["loss"], result["loss"], 1e-5);

  for (const auto& [record, message] :
       {std::pair{R"({"question": "a", "choices": ["b", "c"], "answer": 2})", R"(line 1 of)"},
        {R"({"question": "a", "choices": ["b", "c"], "answer": "B"})", "index of the right choice, from 0 to 1"},
        {R"({"question": "a", "choices": "b", "answer": 0})", "a list of two texts or more"},
        {R"({"prompt": "a"})", R"(it has no "question", but "prompt")"},
        {R"({"question": "a", "choices": ["b", "longer than the context"], "answer": 0})", "model.context is 16"}}) {
    scratch.write("wrong.jsonl", record);
    EXPECT_THAT(lockstep({"eval", "run", "--choices", "wrong.jsonl"}).error(), HasSubstr(message));
  }
}

TEST_F(Evaluation, ComesByEpochAndBeforeAPretrainedModelsFirstStep) {
  const Outcome first =
      lockstep(job({"data.samples=20", "train.epochs=4", "train.eval_every_epochs=1", "train.log_every=auto"}));
  EXPECT_THAT(evaluated(), ElementsAre(3, 5, 8, 10));  // An epoch is 2.5 steps.
  EXPECT_EQ(metrics("run").size(), 14);                // So short a run logs each step.
  const Words tune = job({"model.pretrained=run", "train.steps=4"}, "tuned");
  lockstep(tune + Words{"--stop-after", "2"}).result();
  lockstep(tune).result();
  EXPECT_THAT(evaluated("", "tuned"), ElementsAre(0, 4));
  EXPECT_EQ(metrics("tuned").front()["loss"], first.result()["eval"]["loss"]);
}

TEST_F(Evaluation, PatienceCompletesARunAtTheSameStepThroughAKill) {
  // A model that learns the fox gets ever worse at digits.
  const Words settings{mix,
                       "data.train=fox.txt",
                       "train.steps=100",
                       "train.eval_every=2",
                       "train.patience=3",
                       "checkpoint.best.set=digits",
                       "checkpoint.best.metric=perplexity"};
  const Json whole = lockstep(job(settings, "whole")).result();
  EXPECT_EQ(whole["status"], "completed");
  EXPECT_EQ(whole["best"]["set"], "digits");
  const int end = whole["step"];
  EXPECT_EQ(end, whole["best"]["step"].get<int>() + 6);
  EXPECT_THAT(lockstep(job(settings, "whole")).err, HasSubstr("nothing to do"));

  // As after a kill, the records are ahead of the newest checkpoint.
  lockstep(job(settings) + Words{"--stop-after", std::to_string(end - 3)}, 2).result();
  lockstep(job(settings) + Words{"--stop-after", std::to_string(end - 1)}).result();
  std::filesystem::remove_all(newest_checkpoint("run"));
  EXPECT_EQ(lockstep(job(settings)).result()["step"], end);
  EXPECT_EQ(lockstep(job(settings + Words{"train.patience=4"})).result()["step"], end + 2);

  EXPECT_THAT(lockstep(job(settings + Words{"checkpoint.best.set=code"}, "new")).error(),
              HasSubstr("has only fox, digits, quiz"));
  EXPECT_THAT(lockstep(job(settings + Words{"checkpoint.best.set=quiz"}, "new")).error(),
              HasSubstr("only loss, accuracy, normalized_accuracy"));
}

}  // namespace

}  // namespace lockstep::test
