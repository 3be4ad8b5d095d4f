#include "e2e/program.h"
#include "support/stand_ins.h"

namespace lockstep::test {
namespace {

using Commands = Program;

TEST_F(Commands, SmokeConfigsLearnAndFillTheRunFolder) {
  for (const std::string name : {"smoke_resnet", "smoke_transformer"}) {
    const Outcome outcome = run(mpirun() + Words{"-np", "2", program(), "train", config(name)});
    const Json summary = outcome.result();
    const std::string folder = "runs/" + name;
    EXPECT_EQ(summary["status"], "completed");
    EXPECT_EQ(summary["ranks"], 2);
    EXPECT_GT(summary["eval"]["accuracy"], 0.7);
    EXPECT_EQ(Json::parse(read_file(scratch / folder / "summary.json")), summary);
    Words files{"checkpoints", "config.json", "memory.json",  "metrics.jsonl",
                "origin.json", "report.html", "summary.json", "tensorboard"};
    if (name == "smoke_resnet") files = files + Words{"classes.json", "predictions.csv"};
    EXPECT_THAT(names_in(scratch / folder), testing::UnorderedElementsAreArray(files));
    EXPECT_THAT(names_in(scratch / folder / "checkpoints"), ElementsAre("step-00000100"));

    const std::vector<Json> records = metrics(folder);
    ASSERT_EQ(records.size(), 11);
    EXPECT_LT(records[9]["loss"], 0.6 * records[0]["loss"].get<double>());
    EXPECT_EQ(records[10], summary["eval"]);

    // Only rank 0 logs, and in plain lines where there is no terminal.
    EXPECT_EQ(outcome.err.find("step 50/100"), outcome.err.rfind("step 50/100"));
    EXPECT_THAT(outcome.err, AllOf(HasSubstr("step 50/100"), Not(HasSubstr("\x1b"))));

    EXPECT_EQ(lockstep({"eval", folder}, 2).result(), summary["eval"]);
    EXPECT_EQ(lockstep({"train", folder + "/config.json"}).result()["eval"], summary["eval"]);
  }
}

TEST_F(Commands, ANullOutputDirWritesNothing) {
  for (const int ranks : {1, 2}) {
    const Words arguments =
        Words{"train", config("smoke_resnet")} + set({"output_dir=null", "train.steps=3", "checkpoint.every_steps=1"});
    EXPECT_EQ(lockstep(arguments, ranks).result()["step"], 3);
  }
  EXPECT_THAT(names_in(scratch.path()), ElementsAre());
}

TEST_F(Commands, PlansEveryShippedConfig) {
  const Words names = names_in(source_path("configs"));
  ASSERT_GE(names.size(), 6);
  for (const std::string& name : names) {
    const Json plan = lockstep(Words{"plan", source_path("configs") / name, "--json", "--ranks", "2"} +
                               set(stand_ins(std::filesystem::path(name).stem())))
                          .result();
    const bool freezes = name.starts_with("l2p") || name == "finetune_chat.json";
    EXPECT_EQ(plan["trainable_parameters"] == plan["parameters"], !freezes) << name;
    int64_t sum = 0;
    for (const Json& bytes : plan["memory_bytes"]) sum += bytes.get<int64_t>();
    EXPECT_EQ(plan["memory_bytes"]["total"], sum / 2) << name;
    // The two ranks share the state of a model that is too large for one.
    const int shares = plan.value("shard_optimizer", false) || plan.value("shard_weights", false) ? 2 : 1;
    EXPECT_GT(plan["memory_bytes"]["total"], 12 * plan["trainable_parameters"].get<int64_t>() / shares) << name;
  }
  EXPECT_THAT(lockstep({"plan", config("resnet50_fake")}).out,
              AllOf(HasSubstr("25,557,032"), ::testing::ContainsRegex(R"(stem.conv.weight +\[64,7,7,3\] +9,408)")));
  EXPECT_THAT(names_in(scratch.path()), ElementsAre());
}

TEST_F(Commands, PlansForACardThatIsNotThere) {
  const auto plan_for = [&](const std::string& card, const Words& more = {}) {
    return lockstep(Words{"plan", config("gpt2_fake"), "--json", "--gpu", card} + set({"train.batch_size=64"}) + more);
  };
  const Json large = plan_for("H100").result();
  EXPECT_EQ(large["device"], "cuda");
  EXPECT_EQ(large["precision"], "bf16");
  EXPECT_EQ(large["micro_batch_size"], 64);
  EXPECT_EQ(plan_for("a100", {"--ranks", "8"}).result()["micro_batch_size"], 8);

  const Json small = plan_for("16GB").result();
  EXPECT_EQ(small["free_memory_bytes"], int64_t{13} << 30);
  EXPECT_EQ(small["fits"], true);
  EXPECT_LT(small["micro_batch_size"], 64);
  for (const char* same : {"16g", "16 GiB", "16.0gb"}) EXPECT_EQ(plan_for(same).result(), small) << same;

  EXPECT_EQ(plan_for("16GB", set({"train.micro_batch_size=64"})).result()["recompute"], true);
  const Outcome too_much = plan_for("16GB", set({"train.micro_batch_size=64", "train.recompute=false"}));
  EXPECT_EQ(too_much.result()["fits"], false);
  EXPECT_THAT(too_much.err, HasSubstr("set train.micro_batch_size to"));
  for (const char* wrong : {"16", "1GB", "16MB", ""}) {
    EXPECT_THAT(plan_for(wrong).error(), HasSubstr("--gpu")) << wrong;
  }
}

TEST_F(Commands, DoctorReportsAndTestsTheCpuWithNoCudaModule) {
  const Outcome outcome =
      run({"env", "LOCKSTEP_CUDA_MODULE=nowhere.so", program(), "doctor", "--device", "cpu", "--ranks", "2"});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("libmpi"), HasSubstr("rank 1: cores"), HasSubstr("CUDA cannot be used"),
                                 HasSubstr("in bf16 agree"), HasSubstr("steps of a resnet"), HasSubstr("is exact"),
                                 HasSubstr("The self-test passed")));
  EXPECT_THAT(lockstep({"doctor", "--cases", "fill/", "convulsion"}).error(), HasSubstr("convulsion matches no case"));
  EXPECT_THAT(lockstep(Words{"doctor"} + set({"cuda.tf32=true"})).error(), HasSubstr("cuda.tf32"));
}

TEST_F(Commands, BenchProfilesEveryLaunchOfAStep) {
  const Json extras = lockstep({"bench", config("smoke_resnet"), "--steps", "1", "--profile"}).result()["extras"];
  std::map<std::string, std::size_t> calls;
  for (const Json& layer : extras["layers"]) ++calls[layer["op"]];
  EXPECT_EQ(calls["convolution"], 9);
  ASSERT_EQ(extras["profile"].size(), calls.size());
  for (const Json& op : extras["profile"]) EXPECT_EQ(op["calls"], calls[op["op"]]);
}

TEST_F(Commands, BenchStaysWithinThePlanAndWritesNothing) {
  const Words model = set({"model.width=256", "model.context=256", "data.vocabulary=8000"});
  const Json plan = lockstep(Words{"plan", config("smoke_transformer"), "--json", "--ranks", "2"} + model).result();
  const Json bench = lockstep(Words{"bench", config("smoke_transformer"), "--steps", "2"} + model, 2).result();
  EXPECT_EQ(bench["name"], "smoke_transformer");
  EXPECT_EQ(bench["succeeded"], true);
  EXPECT_DOUBLE_EQ(bench["samples_per_second"], 32 / bench["wall_time"].get<double>());
  EXPECT_DOUBLE_EQ(bench["tokens_per_second"], 256 * bench["samples_per_second"].get<double>());
  EXPECT_DOUBLE_EQ(bench["step_seconds"], bench["wall_time"].get<double>() / 2);
  EXPECT_LE(bench["peak_memory_bytes"], plan["memory_bytes"]["total"]);
  EXPECT_GT(bench["peak_memory_bytes"], plan["memory_bytes"]["activations"]);
  EXPECT_THAT(names_in(scratch.path()), ElementsAre());
}

TEST_F(Commands, ThreadsFollowTheAffinityMaskOrTheFlag) {
  const Words bench{program(), "bench", config("smoke_resnet"), "--steps", "1"};
  EXPECT_THAT(run(Words{"taskset", "--cpu-list", std::to_string(sched_getcpu())} + bench).err, HasSubstr(" 1 thread)"));
  EXPECT_THAT(run(bench + Words{"--threads", "3"}).err, HasSubstr(" 3 threads)"));
  EXPECT_EQ(run(Words{"env", "OMP_PROC_BIND=true"} + bench).result()["extras"]["device"],
            run(bench).result()["extras"]["device"]);
}

TEST_F(Commands, AnOpenMpThreadLimitLowersTheThreadsAndKeepsTheResult) {
  const Words train =
      Words{program(), "train", config("smoke_transformer")} + set({"train.steps=3", "output_dir=null"});
  EXPECT_EQ(run(Words{"env", "OMP_THREAD_LIMIT=1"} + train + Words{"--threads", "2"}).result()["eval"],
            run(train + Words{"--threads", "1"}).result()["eval"]);
}

TEST_F(Commands, BatchNormIsNotLeftWithOneValueInSilence) {
  const Words job =
      Words{config("smoke_resnet")} + set({"model.depth=18", "train.batch_size=4", "train.steps=1", "output_dir=null"});
  const Words plan = Words{"plan", "--json", "--ranks", "4"} + job;
  EXPECT_EQ(lockstep(plan).result()["micro_batch_size"], 1);  // In a group of 4.
  EXPECT_EQ(lockstep(plan + set({"model.batch_norm=local"})).result()["micro_batch_size"], 2);
  EXPECT_THAT(lockstep(Words{"train"} + job + set({"train.micro_batch_size=1"})).err,
              HasSubstr("warning: stage3.block0.shortcut.norm sees one value"));
}

TEST_F(Commands, EvalTakesAnotherConfigsDataAndKeepsTheModelsNormalization) {
  write_idx_data(scratch, "first", 9, 5);
  write_idx_data(scratch, "second", 2, 5, ".gz");
  scratch.write(
      "run.json",
      R"({"model": {"type": "resnet", "depth": 8}, "data": {"type": "idx", "path": "first"}, "train": {"steps": 2}})");
  scratch.write("other.json", R"({"data": {"type": "idx", "path": "second"}})");
  const Json expected = lockstep({"train", "run.json"}).result()["eval"];
  std::filesystem::remove_all(scratch / "first");
  EXPECT_EQ(lockstep({"eval", newest_checkpoint("runs/run"), "--config", "other.json"}).result(), expected);
  EXPECT_THAT(lockstep(Words{"eval", "runs/run"} + set({"model.depth=14"})).error(), HasSubstr("model.depth"));
}

}  // namespace
}  // namespace lockstep::test
