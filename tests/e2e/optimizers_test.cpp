// Groups, Muon, LAMB and the average, through the program.

#include <algorithm>
#include <cmath>

#include "e2e/small_run.h"

namespace lockstep::test {
namespace {

class Optimizers : public SmallRun {
 protected:
  using Tensors = std::map<std::string, std::vector<float>>;

  Tensors tensors_of(const std::string& folder, const std::string& file) const {
    return read_f32_tensors(newest_checkpoint(folder) / (file + ".safetensors"));
  }
};

TEST_F(Optimizers, MuonLambAndTheAverageHaveTheSameBytesOnAnyRanksAndThroughAResume) {
  for (const std::string precision : {"f32", "bf16"}) {
    const Words settings{
        "model.type=modern_gpt",
        "model.layers=2",
        "train.steps=6",
        "train.reproducible=true",
        "train.micro_batch_size=2",
        "train.average=0.5",
        "train.precision=" + precision,
        R"(optimizer={"layer_decay": 0.9, "groups": [{"match": "block0.attention.qkv", "type": "lamb"}]})"};
    const Json whole = lockstep(job(settings, precision)).result();
    lockstep(job(settings, precision + "-parts") + Words{"--stop-after", "3"}, 3).result();
    const Outcome resumed = lockstep(job(settings, precision + "-parts"), precision == "f32" ? 1 : 3);
    EXPECT_NEAR(resumed.result()["eval"]["loss"], whole["eval"]["loss"], 1e-6);
    EXPECT_THAT(resumed.err, Not(HasSubstr("afresh")));
    EXPECT_EQ(state(precision + "-parts"), state(precision)) << precision;
  }
}

TEST_F(Optimizers, EvaluationAndExportUseTheAverageAndTrainingDoesNot) {
  const Words resnet = Words{"train", config("smoke_resnet"), "--threads", "1", "--precision", "bf16"} +
                       set({"data.image_size=6", "data.eval_samples=32", "train.steps=5"});
  const double raw = lockstep(resnet + Words{"--output", "raw"}).result()["eval"]["loss"];
  const double averaged =
      lockstep(resnet + Words{"--output", "mean"} + set({"train.average=0.9"})).result()["eval"]["loss"];
  EXPECT_TRUE(tensors_of("mean", "model") == tensors_of("raw", "model"));
  EXPECT_GT(std::abs(averaged - raw), 1e-3);
  EXPECT_NEAR(lockstep({"eval", "mean", "--threads", "1", "--precision", "bf16"}).result()["loss"], averaged, 1e-6);

  lockstep(job({"train.steps=3", "train.average=0.9"})).result();
  lockstep({"export", "run", "out"}).result();
  const std::vector<float> exported = read_f32_tensors(scratch / "out/model.safetensors").at("transformer.wte.weight");
  EXPECT_TRUE(exported == tensors_of("run", "optimizer").at("embedding.tokens.average"));
  EXPECT_FALSE(exported == tensors_of("run", "model").at("embedding.tokens"));
}

TEST_F(Optimizers, AGroupOrAnAverageThatIsAddedAtAResumeKeepsAdamsMoments) {
  const Words steps{"train.steps=6"};
  lockstep(job(steps, "whole")).result();
  lockstep(job(steps) + Words{"--stop-after", "3"}).result();
  const Words changed =
      job(steps + Words{"train.average=0.5", R"(optimizer.groups=[{"match": "block0", "epsilon": 1e-8}])"});
  EXPECT_THAT(lockstep(changed).error(), HasSubstr("optimizer.groups was [] and is now"));
  EXPECT_THAT(lockstep(changed + Words{"--resume"}).err,
              AllOf(HasSubstr("that average starts afresh"), Not(HasSubstr("warning"))));
  EXPECT_TRUE(tensors_of("run", "model") == tensors_of("whole", "model"));
  EXPECT_THAT(
      lockstep(changed + set({"train.steps=7", R"(optimizer.groups=[{"match": "block0", "epsilon": 0.5}])"})).error(),
      HasSubstr("optimizer.groups[0].epsilon was 1e-08 and is now 0.5"));
}

// Adam's first step moves each element by the whole rate. With the run's count of steps it would be 0.45 of that.
TEST_F(Optimizers, AnAverageThatIsTooSlowAndAFineTuneThatHarmsGetWarnings) {
  EXPECT_THAT(lockstep(job({"train.average=0.999"}, "slow")).err, HasSubstr("step 1 will still be 98% of the average"));
  EXPECT_THAT(lockstep(job({"train.average=0.5"})).err, Not(HasSubstr("warning")));
  EXPECT_THAT(lockstep(job({"model.pretrained=run", "optimizer.learning_rate=3", "train.steps=2"}, "harmed")).err,
              HasSubstr("training has raised the held-out loss"));
}

TEST_F(Optimizers, StateThatBeginsLateCountsItsOwnSteps) {
  const Words adam{R"(optimizer={"learning_rate": 0.01, "epsilon": 1e-20})", "schedule.type=constant",
                   "train.steps=23"};
  lockstep(job(adam + Words{R"(optimizer.groups=[{"match": "final_norm", "type": "sgd"}])"}) +
           Words{"--stop-after", "20"})
      .result();
  const std::vector<float> before = tensors_of("run", "model").at("final_norm.gain");
  std::filesystem::copy(scratch / "run", scratch / "unbroken", std::filesystem::copy_options::recursive);
  EXPECT_THAT(lockstep(job(adam) + Words{"--resume", "--stop-after", "21"}).err,
              HasSubstr("2 tensors (final_norm.bias, final_norm.gain), so that state starts afresh"));
  const std::vector<float> after = tensors_of("run", "model").at("final_norm.gain");
  for (std::size_t index = 0; index < after.size(); ++index)
    EXPECT_NEAR(std::abs(after[index] - before[index]), 0.01, 1e-6);

  lockstep(job(adam)).result();
  lockstep(job(adam, "unbroken") + Words{"--resume"}).result();
  EXPECT_EQ(state("run"), state("unbroken"));
}

TEST_F(Optimizers, ThePlanShowsEachParametersRuleAndWrongGroupsAreRefused) {
  const auto plan = [&](const std::string& groups, const Words& more = {}) {
    return lockstep(Words{"plan", "c.json"} + set({"optimizer.groups=" + groups}) + more);
  };
  const std::string group = R"([{"match": "*.qkv", "type": "muon", "weight_decay": 0.25}])";
  EXPECT_THAT(plan(group).out, testing::ContainsRegex(R"(block0.attention.qkv.weight .* 0 +muon +0.02 +0.25)"));
  const Json tensors = plan(group, {"--json"}).result()["tensors"];
  EXPECT_TRUE(tensors[0]["group"].is_null());
  EXPECT_EQ(tensors[0]["weight_decay"], 0.1);
  const Json bias =
      *std::ranges::find(tensors, "block0.attention.qkv.bias", [](const Json& tensor) { return tensor["name"]; });
  EXPECT_EQ(Json({bias["group"], bias["rule"], bias["learning_rate"], bias["weight_decay"]}),
            Json({0, "adamw", 0.003, 0}));

  for (const auto& [groups, message] : std::vector<std::pair<std::string, std::string>>{
           {R"([{"match": "blocks"}])", R"(optimizer.groups[0].match: "blocks" matches no parameter)"},
           {R"([{"match": "!block0"}])", "optimizer.groups[0].match leaves no parameter"},
           {R"([{"match": "*"}, {"epsilon": 1}])", "optimizer.groups[1].match is required"},
           {R"([{"match": "*", "momentum": 0.5}])", R"(optimizer.groups[0].momentum is not a setting of type "adamw")"},
           {R"({"match": "*"})", "optimizer.groups must be a list of objects"}}) {
    EXPECT_THAT(plan(groups).error(), HasSubstr(message));
  }
}

}  // namespace
}  // namespace lockstep::test
