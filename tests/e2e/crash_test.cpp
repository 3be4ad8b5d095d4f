#include <unistd.h>

#include <cstdlib>
#include <map>
#include <regex>
#include <sstream>

#include "e2e/program.h"

namespace lockstep::test {
namespace {

namespace fs = std::filesystem;
using ::testing::Contains, ::testing::ContainsRegex;

struct Call {
  std::string name;
  int ordinal = 0;        // Among the calls of that name, which is how strace counts.
  std::string arguments;  // Without what is random.
  std::string result;
};

/// Puts scratch folders in memory, where thousands of fsyncs take no time. A killed process leaves the same files.
class InMemory {
 public:
  InMemory() {
    if (access("/dev/shm", W_OK) == 0) setenv("TMPDIR", "/dev/shm", /*replace=*/1);
  }
  ~InMemory() { setenv("TMPDIR", usual_.c_str(), /*replace=*/1); }
  InMemory(const InMemory&) = delete;
  InMemory& operator=(const InMemory&) = delete;

 private:
  Path usual_ = fs::temp_directory_path();
};

/// The launch from step 2 to step 4 is disturbed: it replaces the best checkpoint, saves, and prunes.
class Crash : private InMemory, public Program {
 protected:
  void SetUp() override {
    if (!can_trace()) GTEST_SKIP() << "strace is missing, or ptrace is not allowed";
    lockstep(until(2)).result();
    fs::copy(scratch / "run", scratch / "at-step-2", fs::copy_options::recursive);
    run(strace({}) + until(4)).result();
    calls = traced_calls();
    for (const char* part : {"tmp-step-00000004.*optimizer", "tmp-step-00000002.*model", "tmp-best.previous.*model"}) {
      ASSERT_THAT(calls, Contains(testing::Field(&Call::arguments, ContainsRegex(part))));
    }

    fs::remove_all(scratch / "run");
    lockstep(until(5)).result();
    undisturbed_ = contents();
    ASSERT_EQ(Json::parse(undisturbed_.at("checkpoints/best/manifest.json"))["step"], 4);
  }

  Outcome run_with_fault(const Call& call, const std::string& fault) const {
    fs::remove_all(scratch / "run");
    fs::copy(scratch / "at-step-2", scratch / "run", fs::copy_options::recursive);
    return run(strace({"-e", "inject=" + call.name + ":" + fault + ":when=" + std::to_string(call.ordinal)}) +
               until(4));
  }

  void expect_injected(const Call& call, const std::string& result) const {
    std::vector<Call> injected = traced_calls();
    std::erase_if(injected, [&](const Call& each) { return each.result != result; });
    ASSERT_EQ(injected.size(), 1) << read_file(scratch / "trace");
    EXPECT_EQ(injected[0].name + injected[0].arguments, call.name + call.arguments);
  }

  void expect_full_recovery() const {
    const Outcome outcome = lockstep(until(5));
    EXPECT_EQ(outcome.result()["step"], 5);
    EXPECT_THAT(outcome.err, AllOf(ContainsRegex("resuming from step [234]"), Not(HasSubstr("warning"))));
    std::map<std::string, std::string> found = contents();
    for (const auto& [name, content] : undisturbed_) {
      const auto entry = found.extract(name);
      EXPECT_TRUE(entry && entry.mapped() == content) << name << " is missing or differs";
    }
    for (const auto& [name, content] : found) ADD_FAILURE() << name << " is left over";
  }

  std::vector<Call> calls;

 private:
  static Words until(int step) {
    return Words{"train", config("smoke_transformer"), "--output", "run", "--stop-after", std::to_string(step)} +
           Words{"--threads", "1", "--device", "cpu", "--precision", "f32"} +
           set({"model.layers=1", "model.width=8", "model.context=4", "data.eval_samples=4", "optimizer.type=sgd",
                "train.batch_size=4", "train.steps=6", "train.log_every=1", "train.eval_every=2",
                "checkpoint.every_steps=2", "checkpoint.keep=1", "checkpoint.best.metric=loss"});
  }

  static Words strace(const Words& options) {
    return Words{"strace", "-o", "trace", "-y", "-s0", "-e", "trace=/write|sync|rename|unlink|mkdir|rmdir"} + options +
           Words{program()};
  }

  /// Those that touch the run folder.
  std::vector<Call> traced_calls() const {
    // A write's length is left out too, since the log holds timings.
    static const std::regex noise(R"((lockstep-tmp-[^/>"]*)-[0-9a-f]{8}|, ""\.\.\..*)");
    std::vector<Call> found;
    std::map<std::string, int> counts;
    std::istringstream lines(read_file(scratch / "trace"));
    for (std::string line; std::getline(lines, line);) {
      const std::size_t open = line.find('(');
      const std::size_t equals = line.rfind(" = ");
      if (equals == std::string::npos) continue;
      const std::string name = line.substr(0, open);
      const int ordinal = ++counts[name];
      if (line.find(scratch / "run") == std::string::npos) continue;
      const std::string arguments = line.substr(open, line.rfind(')', equals) - open);
      found.push_back({name, ordinal, std::regex_replace(arguments, noise, "$1"), line.substr(equals + 3)});
    }
    return found;
  }

  /// Every name in the run folder, with what it holds but for timings.
  std::map<std::string, std::string> contents() const {
    std::map<std::string, std::string> files;
    for (const Path& path : fs::recursive_directory_iterator(scratch / "run")) {
      files[path.lexically_relative(scratch / "run")] = fs::is_directory(path) ? "" : read_file(path);
    }
    for (const char* timed : {"summary.json", "report.html"}) files.at(timed).clear();
    std::erase_if(files, [](const auto& file) { return file.first.starts_with("tensorboard/"); });  // One a launch.
    files.erase("superseded.jsonl");
    std::string& log = files.at("metrics.jsonl");
    log.clear();
    for (const Json& record : metrics("run")) log += Json{record["step"], record["split"], record["loss"]}.dump();
    return files;
  }

  std::map<std::string, std::string> undisturbed_;
};

TEST_F(Crash, AKillAtAnyCallOfASaveLosesNothing) {
  for (const Call& call : calls) {
    SCOPED_TRACE(call.name + call.arguments);
    EXPECT_EQ(run_with_fault(call, "signal=KILL").status, -1);
    expect_injected(call, "?");
    expect_full_recovery();
  }
}

TEST_F(Crash, AFullDiskAtAnyCallOfASaveIsReportedAndLosesNothing) {
  for (const Call& call : calls) {
    SCOPED_TRACE(call.name + call.arguments);
    const Outcome outcome = run_with_fault(call, "error=ENOSPC");
    expect_injected(call, "-1 ENOSPC (No space left on device) (INJECTED)");
    if (outcome.status != 0) {
      // Before the first step it is a refusal.
      const int status = outcome.err.find("step 3/") == std::string::npos && outcome.status == 2 ? 2 : 1;
      EXPECT_THAT(outcome.error(status), HasSubstr("No space left on device"));
    } else if (!call.arguments.ends_with("/.lock\"")) {  // A lock that stays behind blocks nobody.
      EXPECT_THAT(outcome.err, ContainsRegex("warning: .* could not be deleted: .*No space left on device"));
    }
    expect_full_recovery();
  }
}

}  // namespace
}  // namespace lockstep::test
