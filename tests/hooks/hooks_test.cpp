// The limits on what waits for a stuck hook. tests/e2e/hooks_test.cpp has the hooks of real runs.

#include "lockstep/hooks/hooks.h"

#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include "support/files.h"

namespace lockstep::test {
namespace {

class HookQueues : public ::testing::Test {
 protected:
  HookQueues() {
    std::signal(SIGPIPE, SIG_IGN);
    scratch.write("got", "");
  }

  /// A command that reads nothing until the file `go` is there, and then adds its input to the file `got`.
  std::string gated() const {
    return "cd " + scratch.path().string() + "; touch began; until [ -e go ]; do sleep 0.01; done; cat >>got";
  }

  void await_the_command() const {
    while (!std::filesystem::exists(scratch / "began")) std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }

  /// The file is sparse, and so takes no room.
  Path checkpoint(const std::string& name, int64_t bytes) const {
    scratch.write(name + "/model.safetensors", "");
    std::filesystem::resize_file(scratch / name / "model.safetensors", bytes);
    return scratch / name;
  }

  ScratchFolder scratch;
};

TEST_F(HookQueues, RecordsBeyondALimitAreDroppedWhole) {
  Hooks hooks({.on_record = gated()});
  hooks.start();
  const Record record{{"text", std::string(10'000, 'x')}};
  for (int count = 0; count < 2000; ++count) hooks.on_record(record);
  scratch.write("go", "");
  hooks.finish();
  const std::string got = read_file(scratch / "got");
  EXPECT_GT(std::ssize(got), 4 * kMebibyte);
  EXPECT_LT(std::ssize(got), 9 * kMebibyte);
  EXPECT_EQ(got.size(), std::ranges::count(got, '\n') * (record.json().size() + 1));
}

TEST_F(HookQueues, AStuckCommandHoldsItsCheckpointAndAGibibyteOfOthers) {
  Hooks hooks({.on_checkpoint = gated()});
  hooks.start();
  for (const int step : {1, 2, 3, 4}) hooks.on_checkpoint(step, checkpoint(std::to_string(step), 600 * kMebibyte));
  for (const int step : {5, 6}) hooks.on_checkpoint(step, checkpoint("best", 1));
  await_the_command();
  EXPECT_TRUE(hooks.defer_pruning(scratch / "1"));
  EXPECT_TRUE(hooks.defer_pruning(scratch / "2"));
  EXPECT_FALSE(hooks.defer_pruning(scratch / "3"));
  scratch.write("go", "");
  hooks.finish();

  std::string expected;
  for (const auto& [step, name] : {std::pair{1L, "1"}, {2L, "2"}, {4L, "4"}, {6L, "best"}}) {
    expected += Record{{"step", step}, {"checkpoint", (scratch / name).string()}}.json() + "\n";
  }
  EXPECT_EQ(read_file(scratch / "got"), expected);
  EXPECT_THAT(names_in(scratch.path()), ElementsAre("3", "4", "began", "best", "go", "got"));
  EXPECT_EQ(waitpid(-1, nullptr, WNOHANG), -1) << "a command is left, or its zombie";
}

}  // namespace
}  // namespace lockstep::test
