// What a run shows of itself: the terminal, TensorBoard's events and the report. tests/peers has the real TensorBoard
// and a real browser.

#include "e2e/program.h"
#include "lockstep/formats/tfrecord.h"

namespace lockstep::test {
namespace {

class Watching : public Program {
 protected:
  static Words job(const std::string& folder) {
    return Words{"train", config("smoke_resnet"), "--output", folder, "--threads", "1"} +
           set({"data.image_size=6", "data.eval_samples=4", "train.steps=6", "train.log_every=2"});
  }

  std::string on_a_terminal(const Words& environment, const char* ranks) const {
    const Outcome outcome = run(
        Words{"env", "--unset=NO_COLOR", "TERM=xterm", "LOCKSTEP=" + program(), "CONFIG=" + config("smoke_resnet")} +
        environment +
        Words{std::string("RANKS=") + ranks, "script", "--quiet", "--return", "/dev/null", "--command",
              R"("$LOCKSTEP" train "$CONFIG" --ranks "$RANKS" --set output_dir=null --set train.steps=20)"});
    EXPECT_EQ(outcome.status, 0) << outcome.out;
    return outcome.out;
  }

  /// What the page's script is given.
  Json runs_in(const std::string& page) const {
    const std::string text = read_file(scratch / page);
    const std::size_t start = text.find('>', text.find(R"(id="runs")")) + 1;
    return Json::parse(text.substr(start, text.find('<', start) - start));
  }
};

TEST_F(Watching, ATerminalGetsABarInColourUnlessThatIsRefused) {
  for (const char* ranks : {"1", "2"}) {
    EXPECT_THAT(on_a_terminal({}, ranks), AllOf(HasSubstr("\x1b[32m[##########] 20/20"), Not(HasSubstr("step 10/20"))));
  }
  EXPECT_THAT(on_a_terminal({"NO_COLOR=1"}, "2"),
              AllOf(HasSubstr("[##########] 20/20"), Not(testing::ContainsRegex("\x1b\\[[0-9]*m"))));
}

TEST_F(Watching, ANarrowTerminalShowsTheEpochAndOnlyWholeFields) {
  for (const int columns : {60, 80}) {
    const std::string train = R"("$LOCKSTEP" train "$CONFIG" --threads 1 --set output_dir=null --set train.steps=6 )"
                              "--set data.image_size=6 --set data.samples=32 --set train.batch_size=8";
    const std::string out =
        run({"env", "NO_COLOR=1", "TERM=xterm", "LOCKSTEP=" + program(), "CONFIG=" + config("smoke_resnet"), "script",
             "--quiet", "/dev/null", "--command", "stty cols " + std::to_string(columns) + "; " + train})
            .out;
    const std::size_t start = out.rfind("[##########]");
    ASSERT_NE(start, std::string::npos) << out;
    const std::string bar = out.substr(start, out.find('\r', start) - start);
    EXPECT_LT(std::ssize(bar), columns);
    EXPECT_THAT(bar, testing::MatchesRegex(R"(.* 6/6  epoch 1\.50  0s left  loss [0-9.]+(  [a-zA-Z/]+ [-+e0-9.]+)*)"));
  }
}

TEST_F(Watching, TheClosingLineGivesACommandThatAShellRuns) {
  const std::string err = lockstep(job("./-it's $HOME") + Words{"--stop-after", "2"}).err;
  const std::string opening = "next: lockstep ";
  ASSERT_THAT(err, HasSubstr(opening));
  const Outcome next = run({"sh", "-c", "\"$0\" " + err.substr(err.find(opening) + opening.size()), program()});
  EXPECT_EQ(next.result()["step"], 6);
  EXPECT_THAT(next.err, AllOf(HasSubstr("resuming from step 2"), HasSubstr("next: lockstep predict ")));
}

TEST_F(Watching, EachLaunchWritesSoundEventsThatSortAfterTheLast) {
  lockstep(job("run") + Words{"--stop-after", "3"}).result();
  lockstep(job("run")).result();
  std::vector<int> counts;
  for (const std::string& name : names_in(scratch / "run/tensorboard")) {
    const File file = File::open(scratch / "run/tensorboard" / name);
    int& records = counts.emplace_back();
    for (int64_t offset = 0; offset < file.size(); ++records) offset += tfrecord_bytes_at(file, offset, 1000);
    EXPECT_THAT(read_file(file.path()), AllOf(HasSubstr("brain.Event:2"), HasSubstr("train/loss")));
  }
  EXPECT_THAT(counts, ElementsAre(2 + 1, 2 + 3));  // The version and the start; then step 2, or 4, 6 and an evaluation.
}

TEST_F(Watching, AReportOverlaysRunsAndKeepsNamesAsText) {
  const std::string odd = "<script>alert(1)<!--\"&";
  lockstep(job("run")).result();
  lockstep(job(odd) + set({R"(model.class_names=["</script>"])"}) + Words{"--stop-after", "2"}).result();
  EXPECT_EQ(lockstep({"report", "run", odd, "--output", "pages/both.html"}).result()["runs"], 2);

  const Json runs = runs_in("pages/both.html");
  const Json last = metrics("run")[2];
  EXPECT_EQ(runs[0]["curves"]["loss"]["train"][2], Json::array({last["step"], last["loss"]}));
  EXPECT_EQ(runs[0], runs_in("run/report.html")[0]);
  EXPECT_EQ(runs[1]["name"], odd);
  EXPECT_THAT(runs[1]["config"].get<std::string>(), HasSubstr("</script>"));
  EXPECT_GT(Json::parse(runs[1]["memory"].get<std::string>())["activations"], 0);

  scratch.write("runs.csv", "an older table");
  lockstep({"report", odd, "run", "--output", "runs.csv"}).result();
  EXPECT_THAT(read_file(scratch / "runs.csv"),
              AllOf(HasSubstr(",step,model.class_names,"), HasSubstr("\r\n1,run,completed,"),
                    HasSubstr("\r\n,\"<script>alert(1)<!--\"\"&\",stopped,")));

  EXPECT_THAT(lockstep({"report", "nowhere", "--output", "x.html"}).error(), HasSubstr("nowhere is not a run folder"));
  EXPECT_THAT(lockstep({"report", odd, "--output", "run"}).error(), HasSubstr("--output run exists"));
}

TEST_F(Watching, AReportThinsALongRunToItsMeans) {
  std::string lines;
  for (int step = 1; step <= 8000; ++step) {
    lines += Json{{"step", step}, {"split", "train"}, {"loss", 2 * step}}.dump() + "\r\n";
  }
  scratch.write("long/metrics.jsonl", lines + R"({"step": 8001, "spl)");
  lockstep({"report", "long", "--output", "long.html"}).result();
  const Json points = runs_in("long.html")[0]["curves"]["loss"]["train"];
  ASSERT_EQ(points.size(), 2000);
  EXPECT_EQ(points.front(), Json::array({2.5, 5}));
  EXPECT_EQ(points.back(), Json::array({7998.5, 15997}));
}

}  // namespace
}  // namespace lockstep::test
