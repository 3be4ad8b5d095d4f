#include <fmt/format.h>

#include "lockstep/report/comparison_csv.h"
#include "support/files.h"

namespace lockstep::test {
namespace {

class Ranking : public ::testing::Test {
 protected:
  static constexpr const char* kCompleted = R"({"status": "completed"})";

  void add(const std::string& name, const std::string& config, const std::string& summary, const std::string& records) {
    const std::string file = std::to_string(runs_.size());
    scratch_.write(file, records);
    runs_.push_back({.name = name, .metrics = scratch_ / file, .config = config, .summary = summary});
  }

  static std::string eval(int step, const std::string& fields) {
    return fmt::format("{{\"step\": {}, \"split\": \"eval\", {}}}\n", step, fields);
  }

  std::string csv() const { return comparison_csv(runs_); }

 private:
  ScratchFolder scratch_;
  std::vector<RunOnRecord> runs_;
};

TEST_F(Ranking, TheSharedBestMetricDecidesAndUnfinishedRunsComeLast) {
  const auto config = [](int seed) {
    return fmt::format(R"({{"seed": {0}, "output_dir": "{0}", "checkpoint": {{"best": {1}}}}})", seed,
                       R"({"set": "quiz", "metric": "accuracy", "mode": "max"})");
  };
  const auto sets = [](int step, double web_loss, double accuracy) {
    return eval(step, fmt::format(R"("set": "web", "loss": {})", web_loss)) +
           eval(step, fmt::format(R"("set": "quiz", "accuracy": {}, "samples": 8)", accuracy));
  };
  add("empty", config(0), kCompleted, "");
  add("killed", config(1), "", sets(0, 9, 0.25) + sets(5, 8, 1) + sets(10, 7, 0.5));
  add("second", config(2), kCompleted, sets(0, 9, 0.25) + sets(10, 1, 0.625));
  add("first", config(3), R"({"status": "completed", "step": 12, "parameters": 7, "best": {"step": 5}})",
      sets(0, 9, 0.875) + sets(5, 6, 0.75) + sets(10, 5, 0.125));
  EXPECT_EQ(csv(),
            "rank,run,status,eval/quiz/accuracy,eval_step,best_step,step,seed,eval/web/loss,parameters\r\n"
            "1,first,completed,0.75,5,5,12,3,6.0,7\r\n"
            "2,second,completed,0.625,10,10,10,2,1.0,\r\n"
            ",killed,unfinished,1.0,5,5,10,1,8.0,\r\n"
            ",empty,completed,,,,0,0,,\r\n");
}

TEST_F(Ranking, WithoutASharedBestMetricTheLastAccuracyDecidesAndTheLossBreaksATie) {
  add("c", "{}", kCompleted, eval(1, R"("loss": 1, "accuracy": 0.75)") + eval(2, R"("loss": 1, "accuracy": 0.25)"));
  add("b", "{}", kCompleted, eval(2, R"("loss": 3, "accuracy": 0.5, "bleu": 9)"));
  add("a", "{}", kCompleted, eval(2, R"("loss": 2, "accuracy": 0.5)"));
  EXPECT_THAT(csv(), AllOf(HasSubstr("status,eval/accuracy,"), HasSubstr("1,a,"), HasSubstr("2,b,"),
                           HasSubstr("3,c,completed,0.25,2,1,2,")));
}

TEST_F(Ranking, RunsWithNoEvaluationAreRankedByTheirLastTrainingLoss) {
  add("diverged", "", kCompleted, R"({"step": 1, "split": "train", "loss": 0.5}
{"step": 2, "split": "train", "loss": null})");
  add("worse", "", kCompleted, R"({"step": 2, "split": "train", "loss": 3})");
  add("better", "", kCompleted, R"({"step": 2, "split": "train", "loss": 2})");
  EXPECT_THAT(csv(), AllOf(HasSubstr("status,train/loss,"), HasSubstr("1,better,"), HasSubstr("2,worse,"),
                           HasSubstr("\n,diverged,")));
}

TEST_F(Ranking, UsersTextStaysTextAndNumbersStayNumbers) {
  add("=1+1", R"({"@key": -1.5, "path": " +a,\"b\"\nc"})", "", "");
  add("-x;y", R"({"@key": "-1.5", "path": ["p", "q"]})", "", "");
  EXPECT_EQ(csv(),
            "rank,run,status,train/loss,eval_step,best_step,step,'@key,path,parameters\r\n"
            ",'=1+1,unfinished,,,,0,-1.5,\"' +a,\"\"b\"\"\nc\",\r\n"
            ",\"'-x;y\",unfinished,,,,0,'-1.5,\"[\"\"p\"\",\"\"q\"\"]\",\r\n");
}

}  // namespace
}  // namespace lockstep::test
