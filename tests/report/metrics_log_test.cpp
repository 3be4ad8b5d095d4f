#include "lockstep/report/metrics_log.h"

#include "support/files.h"

namespace lockstep::test {
namespace {

constexpr const char* kTwoSets = R"({"step": 0, "split": "eval", "loss": 9}
{"step": 2, "split": "train", "loss": 5}
{"step": 2, "split": "eval", "set": "web", "loss": 4}
{"step": 2, "split": "eval", "set": "code", "loss": 3}
{"step": 4, "split": "eval", "set": "web", "loss": 2}
)";

TEST(MetricsLog, AResumeFindsTheFirstSetOfTheNewestEvaluation) {
  const ScratchFolder scratch;
  scratch.write("metrics.jsonl", kTwoSets);
  const MetricsLog log(scratch / "metrics.jsonl", 2, scratch / "superseded.jsonl");
  EXPECT_EQ(field_of(log.earlier_evaluation().value().text, "loss"), "4");
  EXPECT_TRUE(log.evaluated_at_last_step());
}

TEST(MetricsLog, ANewRunKeepsNoRecordOfStepZero) {
  const ScratchFolder scratch;
  scratch.write("metrics.jsonl", kTwoSets);
  const MetricsLog log(scratch / "metrics.jsonl", 0, scratch / "superseded.jsonl");
  EXPECT_FALSE(log.earlier_evaluation());
  EXPECT_EQ(read_file(scratch / "metrics.jsonl"), "");
  EXPECT_EQ(read_file(scratch / "superseded.jsonl"), kTwoSets);
}

}  // namespace
}  // namespace lockstep::test
