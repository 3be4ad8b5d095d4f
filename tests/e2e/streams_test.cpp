// Whatever becomes of the log's reader, the run is saved and has the right status.

#include <csignal>
#include <cstdlib>
#include <fstream>

#include "e2e/small_run.h"
#include "lockstep/formats/file.h"

namespace lockstep::test {
namespace {

using Streams = SmallRun;

TEST_F(Streams, AReaderThatIsGoneCostsNeitherTheSaveNorTheStatus) {
  for (const Words& ranks : {Words{}, Words{"--ranks", "2"}}) {
    // The signal comes once head has ended, and the job has written to the broken pipe.
    const Words piped = in_shell(R"(mkfifo pipe; "$@" &>pipe & head -n 5 pipe >/dev/null; rm pipe
      until [[ $(cat run/metrics.jsonl | wc -l) -gt 20 ]] || ! kill -0 $!; do sleep 0.01; done; kill -TERM $!; wait $!)");
    EXPECT_EQ(run(piped + endless() + ranks + Words{"--fresh"}).status, 75);
    expect_last_step_saved();
  }
}

TEST_F(Streams, ClosedOnesChangeNothingInTheRunFolder) {
  lockstep(job({}, "control")).result();
  EXPECT_EQ(run(in_shell(R"(exec "$@" <&- >&- 2>&-)") + Words{program()} + job()).status, 0);
  EXPECT_EQ(state("run"), state("control"));
  EXPECT_EQ(metrics("run").size(), metrics("control").size());
  EXPECT_EQ(
      run(in_shell(R"(exec "$@" <&- >&- 2>&-)") + Words{program()} + job({}, "two") + Words{"--ranks", "2"}).status, 0);
  EXPECT_THAT(saved("two"), ElementsAre(20));
}

TEST_F(Streams, APausedReaderHoldsNothingUpAndLosesNoLine) {
  const Words paused = in_shell(R"(set -o pipefail
    "$@" 2>&1 >/dev/null | { until [[ -e run/summary.json ]]; do sleep 0.05; done; grep -c '^step .* loss .* lr '; })");
  const Outcome outcome = run(paused + Words{program()} + job({"train.steps=1500", "train.batch_size=1"}));
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.out, "1500\n");
}

TEST_F(Streams, ATerminalThatNobodyReadsBlocksNeitherStepsNorSignals) {
  for (const std::string ranks : {"1", "2"}) {
    const File window = File::append_to("/dev/ptmx");
    ASSERT_EQ(unlockpt(window.descriptor()), 0);
    const std::string terminal = ptsname(window.descriptor());
    const Words unread = in_shell(R"("$@" &>)" + terminal + R"( &
      until [[ $(cat run/metrics.jsonl | wc -l) -gt 1500 ]] || ! kill -0 $!; do sleep 0.05; done; kill -TERM $!; wait $!)");
    std::filesystem::remove_all(scratch / "run");
    EXPECT_EQ(
        run(Words{"env", "TERM=dumb"} + unread + endless({"train.batch_size=2"}) + Words{"--ranks", ranks}).status, 75);
    expect_last_step_saved();
  }
}

TEST_F(Streams, AFullDiskUnderTheSummaryIsAFailure) {
  EXPECT_THAT(run(in_shell(R"(exec "$@" >/dev/full)") + Words{program()} + job()).error(1),
              HasSubstr("standard output"));
}

// oneDNN's products point the stack at a block of the heap, where a handler's frame would not fit.
TEST_F(Streams, OnlyOneIdleThreadTakesTheStopSignals) {
  Process process = start({program(), "train", "c.json", "--output", "run", "--threads", "2", "--set",
                           "train.steps=1e9", "--set", "train.log_every=1"});
  process.await(" loss ");
  constexpr std::uint64_t kStopSignals =
      1 << (SIGHUP - 1) | 1 << (SIGINT - 1) | 1 << (SIGUSR1 - 1) | 1 << (SIGTERM - 1);
  Words takers;
  for (const Path& thread : std::filesystem::directory_iterator("/proc/" + std::to_string(process.id()) + "/task")) {
    std::string status;
    std::getline(std::ifstream(thread / "status"), status, '\0');
    const std::uint64_t blocked = std::stoull(status.substr(status.find("SigBlk:") + 7), nullptr, 16);
    if ((blocked & kStopSignals) != kStopSignals) takers.push_back(thread.filename());
  }
  EXPECT_THAT(takers, ElementsAre(Not(std::to_string(process.id()))));
  kill(process.id(), SIGHUP);
  EXPECT_EQ(process.finish().status, 75);
  expect_last_step_saved();
}

TEST_F(Streams, AnMpirunThatStartsNoRankIsGivenUpOn) {
  const Words two = Words{program()} + job() + Words{"--ranks", "2"};
  std::filesystem::permissions(scratch.write("bin/mpirun", "#!/bin/sh\nexec sleep 100"),
                               std::filesystem::perms::owner_all);
  EXPECT_THAT(run(in_shell(R"(PATH=$PWD/bin:$PATH LOCKSTEP_START_TIMEOUT_SECONDS=0.5 exec "$@")") + two).error(1),
              HasSubstr("mpirun has had no rank running"));
  EXPECT_THAT(run(in_shell(R"(ulimit -n 30; exec "$@")") + two).error(1), HasSubstr("`ulimit -n` is 30"));
}

}  // namespace
}  // namespace lockstep::test
