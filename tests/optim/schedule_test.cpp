#include "lockstep/optim/schedule.h"

#include "lockstep/config/config.h"
#include "support/files.h"

namespace lockstep::test {
namespace {

using ::testing::DoubleNear, ::testing::Pointwise;

Schedule make(const std::string& schedule, const std::string& train = R"({"steps": 6})", int64_t samples = 1000) {
  const std::string text =
      R"({"model": {"type": "resnet"}, "data": {"type": "fake"}, "optimizer": {"learning_rate": 1}})";
  const Config config = Config::from_text(text, {{"schedule", Json::parse(schedule)}, {"train", Json::parse(train)}});
  return {config.schedule, 1, {config.train.steps, config.train.epochs, config.train.batch_size}, {samples}};
}

void expect_rates(const std::string& schedule, const std::vector<double>& expected) {
  std::vector<double> rates;
  for (int64_t step = 1; step <= 6; ++step) rates.push_back(make(schedule).learning_rate(step));
  EXPECT_THAT(rates, Pointwise(DoubleNear(1e-6), expected)) << schedule;
}

TEST(Schedule, GivesEachShape) {
  expect_rates(R"({"type": "constant", "warmup_steps": 4})", {0.25, 0.5, 0.75, 1, 1, 1});
  expect_rates(R"({"type": "cosine", "warmup_steps": 2})", {0.5, 1, 1, 0.853553, 0.5, 0.146447});
  expect_rates(R"({"type": "linear", "warmup_steps": 2, "final_learning_rate": 0.2})", {0.5, 1, 1, 0.8, 0.6, 0.4});
  expect_rates(R"({"type": "rsqrt", "warmup_steps": 2, "final_learning_rate": 0.6})",
               {0.5, 1, 0.816497, 0.707107, 0.632456, 0.6});
  expect_rates(
      R"({"type": "warmup_stable_decay", "warmup_steps": 2, "decay_fraction": 0.5, "final_learning_rate": 0.1})",
      {0.5, 1, 1, 1, 0.7, 0.4});
  expect_rates(R"({"type": "warmup_stable_decay", "warmup_steps": 4, "decay_fraction": 0.9})",
               {0.25, 0.5, 0.75, 1, 1, 0.5});
  expect_rates(R"({"type": "step", "warmup_steps": 0})", {1, 1, 1, 0.1, 0.1, 0.01});
  expect_rates(R"({"type": "cosine", "warmup_steps": 10})", {0.1, 0.2, 0.3, 0.4, 0.5, 0.6});
}

TEST(Schedule, CountsEpochsInWholeSteps) {
  const Schedule schedule = make(R"({"warmup_epochs": 0.5})", R"({"epochs": 2, "batch_size": 128})", 60000);
  EXPECT_EQ(schedule.total_steps(), 938);
  EXPECT_EQ(schedule.warmup_steps(), 235);
  EXPECT_EQ(make("{}", R"({"epochs": 1, "batch_size": 128})", 3).total_steps(), 1);
  EXPECT_THAT(refusal_of([] { make("{}", R"({"epochs": 1e9})", int64_t{1} << 48); }), HasSubstr("train.epochs"));
}

TEST(Schedule, WarmsUpForATenthOfAShortRunByDefault) {
  EXPECT_EQ(make("{}", R"({"steps": 200})").warmup_steps(), 20);
  EXPECT_EQ(make("{}", R"({"steps": 20000})").warmup_steps(), 100);
  EXPECT_EQ(make(R"({"type": "constant"})", R"({"steps": 200})").warmup_steps(), 0);
}

}  // namespace
}  // namespace lockstep::test
