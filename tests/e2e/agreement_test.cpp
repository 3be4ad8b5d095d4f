#include "e2e/program.h"

namespace lockstep::test {
namespace {

class Agreement : public Program {
 protected:
  const Words smoke = Words{"train", config("smoke_resnet")} + set({"train.steps=2"});
};

TEST_F(Agreement, AnotherBuildOrSettingIsRefusedByRankAndKey) {
  write_file(scratch / "other", read_file(program()) + "x");
  std::filesystem::permissions(scratch / "other", std::filesystem::perms::owner_all);
  EXPECT_THAT(run_unequal(1, R"(sh -c 'shift; exec ./other "$@"' sh)", smoke).error(),
              AllOf(HasSubstr("rank 1 ("), HasSubstr("the build")));
  EXPECT_THAT(run_unequal(1, R"(sh -c 'exec "$@" --set train.seed=3' sh)", smoke).error(),
              AllOf(HasSubstr("rank 1 ("), HasSubstr("train.seed: it is 3 here, and not given")));
}

TEST_F(Agreement, DataOfOneLengthButOtherBytesIsRefused) {
  scratch.write("book.txt", std::string(5000, 'a'));
  scratch.write("other/book.txt", std::string(5000, 'b'));
  const Words text = Words{"train", config("text_bytes")} + set({"data.train=/proc/self/cwd/book.txt"});
  EXPECT_THAT(run_unequal(1, "env --chdir other", text).error(),
              AllOf(HasSubstr("rank 1 ("), HasSubstr("files under `data`")));
}

TEST_F(Agreement, AnotherMpisLauncherIsRefused) {
  for (const Words& variables : {Words{"PMI_SIZE=4"}, Words{"SLURM_STEP_NUM_TASKS=4"}}) {
    EXPECT_THAT(run(Words{"env"} + variables + Words{program()} + smoke).error(), HasSubstr("started 4 processes"));
  }
  EXPECT_THAT(names_in(scratch.path()), ElementsAre());
}

TEST_F(Agreement, AFolderOnEachHostsOwnDiskIsWarnedOfAndNeverStartedAfresh) {
  // /proc/self/cwd gives each rank its own folder under one path.
  const Words local = smoke + Words{"--output", "/proc/self/cwd/run", "--stop-after", "1"};
  std::filesystem::create_directory(scratch / "other");
  EXPECT_THAT(run_unequal(1, "env --chdir other", local).err, HasSubstr("cannot be seen from"));
  EXPECT_THAT(run_unequal(0, "env --chdir other", local).error(),
              AllOf(HasSubstr("rank 1 ("), HasSubstr("step-00000001")));
  EXPECT_THAT(lockstep(smoke, 2).err, Not(HasSubstr("cannot be seen from")));
}

TEST_F(Agreement, EvenASingleRankThatIsBoundToOneCoreIsWarnedOf) {
  const Words job = Words{"-np", "1", program()} + smoke + set({"output_dir=null"});
  const Outcome unbound = run(mpirun() + job);
  if (unbound.err.find(" 1 thread)") != std::string::npos) GTEST_SKIP() << "there is only one core to use";
  EXPECT_THAT(unbound.err, Not(HasSubstr("is bound to one core")));
  const Outcome bound = run(Words{"mpirun", "--allow-run-as-root", "--bind-to", "core"} + job);
  EXPECT_EQ(bound.result()["status"], "completed");
  EXPECT_THAT(bound.err, AllOf(HasSubstr("is bound to one core"), HasSubstr("--bind-to none")));
}

}  // namespace
}  // namespace lockstep::test
