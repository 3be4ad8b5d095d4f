// A job that fails while its weights are sound saves them first.

#include <csignal>

#include "e2e/small_run.h"
#include "support/images.h"

namespace lockstep::test {
namespace {

namespace fs = std::filesystem;

class Rescue : public SmallRun {
 protected:
  static constexpr const char* kResNet = R"(model={"type": "resnet", "depth": 8})";

  Outcome harm_in_mid_run(const Words& command, const std::function<void()>& harm) const {
    Process process = start(command);
    process.await("step 3/");
    harm();
    return process.finish();
  }

  /// No step was lost, and the failed one has left no trace in the weights.
  void expect_resumes_to_the_same_bytes(const Words& settings, int ranks = 1) const {
    expect_last_step_saved();
    const Words stop{"--stop-after", std::to_string(saved().back() + 2)};
    lockstep(job(Words{"train.steps=1e9"} + settings) + stop, ranks).result();
    lockstep(job(Words{"train.steps=1e9"} + settings, "control") + stop, ranks).result();
    EXPECT_EQ(state("run"), state("control"));
  }
};

TEST_F(Rescue, APhotoThatOneRankCannotRead) {
  write_image_folder(scratch, "set", pictures(8));
  const Words settings{kResNet,
                       R"(data={"type": "image_folder", "train": "set", "image_size": 8, "eval_fraction": 0})"};
  const Path photo = scratch / "set/bee" / names_in(scratch / "set/bee").front();
  const Outcome outcome = harm_in_mid_run(on_ranks(2) + job(Words{"train.steps=1e9"} + settings),
                                          [&] { fs::rename(photo, scratch / "away"); });
  EXPECT_THAT(outcome.error(1), HasSubstr(photo.filename()));
  EXPECT_THAT(outcome.err, HasSubstr(" is saved in "));
  fs::rename(scratch / "away", photo);
  expect_resumes_to_the_same_bytes(settings, 2);
}

TEST_F(Rescue, AShardThatIsCutOrWrittenOver) {
  std::vector<Picture> all = pictures(8);
  const std::string shard = tar_bytes(webdataset_members(all));
  std::ranges::reverse(all);
  const Words settings{kResNet, R"(data={"type": "tar", "train": "0.tar", "image_size": 8})"};
  for (const std::string& other : {shard.substr(0, 5000), tar_bytes(webdataset_members(all))}) {
    for (const char* folder : {"run", "control"}) fs::remove_all(scratch / folder);
    scratch.write("0.tar", shard);
    EXPECT_THAT(harm_in_mid_run(endless(settings), [&] { scratch.write("0.tar", other); }).error(1),
                HasSubstr("0.tar"));
    scratch.write("0.tar", shard);
    expect_resumes_to_the_same_bytes(settings);
  }
}

TEST_F(Rescue, ATokenFileThatIsCopiedOver) {
  std::string tokens(40'000, '\0');
  for (std::size_t index = 0; index < tokens.size(); index += 2) tokens[index] = static_cast<char>(index % 49);
  scratch.write("tokens.bin", tokens);
  const Words settings{R"(data={"type": "tokens", "train": "tokens.bin", "vocabulary": 64})"};
  EXPECT_THAT(harm_in_mid_run(endless(settings), [&] { scratch.write("tokens.bin", ""); }).error(1),
              HasSubstr("tokens.bin"));
  scratch.write("tokens.bin", tokens);
  expect_resumes_to_the_same_bytes(settings);
}

TEST_F(Rescue, ARunFolderThatIsMovedRemovedOrTakenByAnother) {
  const Path folder = scratch / "run";
  const std::vector<std::pair<std::string, std::function<void()>>> harms{
      {"moved", [&] { fs::rename(folder, scratch / "moved"); }},
      {"run", [&] { fs::remove_all(folder); }},
      {"run-2", [&] {
         fs::remove_all(folder);
         scratch.write("run/config.json", "mine");
       }}};
  for (const auto& [place, harm] : harms) {
    fs::remove_all(folder);
    Process process = start(endless());
    process.await("step 3/");
    harm();
    kill(process.id(), SIGUSR1);
    const Outcome outcome = process.finish();
    EXPECT_EQ(outcome.status, 75) << outcome.err;
    EXPECT_THAT(outcome.err, HasSubstr("is saved in " + (scratch / place).string() + "\n"));
    EXPECT_EQ(Json::parse(outcome.out)["output_dir"], (scratch / place).string());
    const int step = saved(place).at(0);
    EXPECT_EQ(lockstep({"train", place, "--stop-after", std::to_string(step + 1)}).result()["step"], step + 1);
    EXPECT_EQ(metrics(place).front()["step"], 1);
  }
  EXPECT_EQ(read_file(folder / "config.json"), "mine");
}

TEST_F(Rescue, AMovedRunFolderKeepsItsLinkedDisk) {
  for (const char* folder : {"disk", "run", "archive"}) fs::create_directory(scratch / folder);
  fs::create_directory_symlink("../disk", scratch / "run/checkpoints");
  Process process = start(endless());
  process.await("step 3/");
  fs::rename(scratch / "run", scratch / "archive/run");
  kill(process.id(), SIGUSR1);
  EXPECT_EQ(process.finish().status, 75);
  expect_last_step_saved("archive/run");
  EXPECT_TRUE(fs::equivalent(scratch / "archive/run/checkpoints", scratch / "disk"));
}

TEST_F(Rescue, OneSlowSyncIsNoStall) {
  if (!can_trace()) GTEST_SKIP() << "strace is missing, or ptrace is not allowed";
  const Words slow{"strace", "-o", "trace", "-e", "trace=fsync", "-e", "inject=fsync:delay_enter=2500ms:when=12"};
  EXPECT_EQ(run(slow + Words{program()} + job({"train.timeout_seconds=1"})).result()["status"], "completed");
  EXPECT_THAT(read_file(scratch / "trace"), HasSubstr("(DELAYED)"));
}

TEST_F(Rescue, APerplexityThatOverflowsIsNoDivergence) {
  const Json summary =
      lockstep(job({R"(optimizer={"type": "sgd", "learning_rate": 300})", "schedule.type=constant"})).result();
  EXPECT_GT(summary["eval"]["loss"], 710);
  EXPECT_TRUE(summary["eval"]["perplexity"].is_null());
}

}  // namespace
}  // namespace lockstep::test
