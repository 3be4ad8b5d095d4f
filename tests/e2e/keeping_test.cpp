// Nothing that cannot be made again is overwritten or pruned, and the best checkpoint is used.

#include "e2e/small_run.h"

namespace lockstep::test {
namespace {

namespace fs = std::filesystem;
using testing::Contains;

class Keeping : public SmallRun {
 protected:
  int best_step(const std::string& name = "best") const {
    return Json::parse(read_file(scratch / "run/checkpoints" / name / "manifest.json"))["step"];
  }
};

TEST_F(Keeping, NoCommandWritesOverAModel) {
  lockstep(job({text()})).result();
  lockstep({"export", "run", "model"}).result();
  scratch.write("lines.txt", "a line\n");
  const Words embed{"embed", "run", "lines.txt", "--layer", "final_norm", "--output"};
  for (const Path& folder : {scratch / "model", newest_checkpoint("run")}) {
    const std::vector names = names_in(folder);
    const std::string weights = read_file(folder / "model.safetensors");
    EXPECT_THAT(lockstep(embed + Words{folder / "model.safetensors"}).error(), HasSubstr("a model's folder"));
    EXPECT_THAT(lockstep(job({}, folder)).error(), HasSubstr("holds a model"));
    EXPECT_EQ(names_in(folder), names);
    EXPECT_TRUE(read_file(folder / "model.safetensors") == weights);
  }
  EXPECT_THAT(lockstep(job({}, newest_checkpoint("run") / "tuned")).error(), HasSubstr("holds a model"));
  EXPECT_THAT(lockstep({"export", "run", "run/checkpoints/best"}).error(), HasSubstr("among the checkpoints"));
  scratch.write("model/tokenizer.model", "pieces");
  EXPECT_THAT(lockstep({"tokenize", "text.txt", "--train-vocabulary", "280", "--output", "model"}).error(),
              HasSubstr("a model's folder"));
  for (int time = 0; time < 2; ++time) lockstep(embed + Words{"run/vectors.safetensors"}).result();
}

TEST_F(Keeping, ACompletedRunsLastCheckpointOutlivesAnExtension) {
  const Words often{"checkpoint.every_steps=10", "checkpoint.keep=1"};
  lockstep(job(often)).result();
  const Words longer = job(often + Words{"train.steps=60"});
  EXPECT_THAT(lockstep(longer + Words{"--stop-after", "40"}).err,
              testing::ContainsRegex("the learning rate goes from .* at step 20 to .* at step 21"));
  lockstep(longer).result();
  EXPECT_THAT(saved(), ElementsAre(20, 60));
}

TEST_F(Keeping, TheCheckpointFromBeforeASpikeStays) {
  const Words steady{"train.steps=200", "checkpoint.every_steps=2", "checkpoint.keep=1", "schedule.type=constant",
                     R"(optimizer={"type": "sgd", "learning_rate": 0.1})"};
  EXPECT_THAT(lockstep(job(steady) + Words{"--stop-after", "100"}).err, Not(HasSubstr("warning")));
  const Outcome outcome =
      lockstep(job(steady + Words{"optimizer.learning_rate=10"}) + Words{"--resume", "--stop-after", "120"});
  EXPECT_THAT(outcome.err, testing::ContainsRegex("warning: the loss has left its range.*step-00000100 stays"));
  EXPECT_THAT(saved(), AllOf(Contains(100), Contains(120)));
}

TEST_F(Keeping, KeepEveryStepsSavesByItself) {
  lockstep(job({"train.steps=55", "checkpoint.keep_every_steps=10"})).result();
  EXPECT_THAT(saved(), ElementsAre(10, 20, 30, 40, 50, 55));
  lockstep(job({"train.steps=57", "checkpoint.keep=1"})).result();
  EXPECT_THAT(saved(), ElementsAre(10, 20, 30, 40, 50, 55, 57));
}

TEST_F(Keeping, RecordsAndTheBestAreSetAsideWhenTheirCheckpointsAreGone) {
  const Words command = job({"checkpoint.best={}", "checkpoint.every_steps=10"});
  lockstep(command).result();
  fs::remove_all(newest_checkpoint("run"));
  lockstep(command).result();
  EXPECT_THAT(read_file(scratch / "run/superseded.jsonl"),
              AllOf(testing::StartsWith(R"({"step": 11,)"), HasSubstr(R"({"step": 20,)")));

  const std::string records = read_file(scratch / "run/metrics.jsonl");
  for (int left = 2; left > 0; --left) fs::remove_all(newest_checkpoint("run"));
  lockstep(command + Words{"--stop-after", "1"}).result();
  EXPECT_EQ(read_file(scratch / "run/previous-1/metrics.jsonl"), records);
  EXPECT_TRUE(fs::exists(scratch / "run/previous-1/checkpoints/best/model.safetensors"));
}

TEST_F(Keeping, FreshGoesOnSavingWhereALinkLeads) {
  for (const char* folder : {"disk", "run"}) fs::create_directory(scratch / folder);
  fs::create_directory_symlink("../disk", scratch / "run/checkpoints");
  lockstep(job()).result();
  const std::size_t first = state("run");
  lockstep(job({"train.seed=1"}) + Words{"--fresh"}).result();
  EXPECT_THAT(names_in(scratch / "disk"), ElementsAre(".owner", "previous-1", "step-00000020"));
  EXPECT_NE(state("run"), first);
  EXPECT_EQ(state("run/previous-1"), first);

  fs::copy(scratch / "run", scratch / "copy", fs::copy_options::recursive | fs::copy_options::copy_symlinks);
  EXPECT_THAT(lockstep({"train", "copy"}).error(), HasSubstr("leads to the checkpoints of the run in"));
  fs::remove_all(scratch / "run");
  EXPECT_EQ(lockstep({"train", "copy"}).result()["step"], 20);
}

TEST_F(Keeping, AnOldStopFileStopsNothing) {
  const Path stop = scratch.write("run/STOP", "");
  fs::last_write_time(stop, fs::last_write_time(stop) - std::chrono::minutes(1));
  EXPECT_EQ(lockstep(job()).result()["status"], "completed");
  EXPECT_FALSE(fs::exists(stop));
}

TEST_F(Keeping, ARunThatKeepsABestStandsForIt) {
  // The more it learns, the worse it does on the text backwards.
  text("held.txt", "hgfedcba");
  const Words settings{text("text.txt", "abcdefgh"), "data.eval=held.txt", "train.steps=100", "checkpoint.best={}"};
  const Outcome trained = lockstep(job(settings));
  const int best = best_step();
  ASSERT_LT(best, 100);
  EXPECT_EQ(std::ranges::count(metrics("run"), "eval", [](const Json& record) { return record["split"]; }), 5);
  EXPECT_EQ(trained.result()["best"]["step"], best);
  EXPECT_THAT(trained.err, HasSubstr("the best is step " + std::to_string(best)));

  EXPECT_EQ(lockstep({"eval", "run"}).result()["step"], best);
  scratch.write("tune.json", R"({"model": {"pretrained": "run"}, "data": {"type": "fake"}, "train": {"steps": 1}})");
  for (const Words& command : {Words{"eval", "run"},
                               {"export", "run", "model"},
                               {"inspect", "run"},
                               {"generate", "run", "--prompt", "a", "--max-tokens", "1"},
                               {"train", "tune.json"}}) {
    EXPECT_THAT(lockstep(command).err, HasSubstr("checkpoint with the best loss, from step " + std::to_string(best)));
  }

  lockstep(job(settings + Words{"checkpoint.best=null", "train.steps=101"})).result();
  EXPECT_THAT(lockstep({"eval", "run"}).err, HasSubstr("newest checkpoint, from step 101"));
}

TEST_F(Keeping, TheBestStartsOverOnOtherDataAndOnEachTask) {
  lockstep(job({text("easy.txt", "ab"), "checkpoint.best={}"})).result();
  const int before = best_step();
  lockstep(job({text(), "checkpoint.best={}", "train.steps=22"}) + Words{"--resume"}).result();
  EXPECT_GT(best_step(), 20);
  EXPECT_EQ(best_step("earlier-best"), before);

  const Words tasks =
      job({R"(model={"type": "resnet", "depth": 8})", R"(data={"type": "fake", "image_size": 8, "classes": 4})",
           "continual.tasks=2", "checkpoint.best={}", "train.steps=10", "train.eval_every=0"}) +
      Words{"--fresh"};
  EXPECT_EQ(lockstep(tasks).result()["best"]["step"], 10);
  EXPECT_LT(best_step("earlier-best"), 10);
}

}  // namespace
}  // namespace lockstep::test
