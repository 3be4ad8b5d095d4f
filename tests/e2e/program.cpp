#include "e2e/program.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <sstream>

#include "lockstep/core/stopwatch.h"

namespace lockstep::test {
namespace {

constexpr int kDeadlineSeconds = 120;

Words lines_of(const std::string& text) {
  Words lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

}  // namespace

Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Json Outcome::result() const {
  EXPECT_EQ(status, 0) << err;
  EXPECT_EQ(lines_of(out).size(), 1) << out;
  return Json::parse(out);
}

std::string Outcome::error(int expected_status) const {
  EXPECT_EQ(status, expected_status) << err;
  EXPECT_EQ(out, "");
  Words errors = lines_of(err);
  std::erase_if(errors, [](const std::string& line) { return !line.starts_with("error:"); });
  EXPECT_EQ(errors.size(), 1) << err;
  return errors.empty() ? "" : errors.front();
}

std::string Program::program() { return LOCKSTEP_PROGRAM; }

Words Program::set(const Words& assignments) {
  Words words;
  for (const std::string& assignment : assignments) words.insert(words.end(), {"--set", assignment});
  return words;
}

Words Program::mpirun() { return {"mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"}; }

Outcome Program::run(const Words& command) const {
  const ScratchFolder streams;
  Words words =
      Words{"env", "--chdir", scratch.path(), "timeout", "--kill-after=5", std::to_string(kDeadlineSeconds)} + command;
  std::vector<char*> argv;
  for (std::string& word : words) argv.push_back(word.data());
  argv.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, (streams / "out").c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, (streams / "err").c_str(), O_WRONLY | O_CREAT, 0600);
  const Stopwatch stopwatch;
  pid_t child = 0;
  int status = 0;
  EXPECT_EQ(posix_spawnp(&child, argv.front(), &actions, nullptr, argv.data(), environ), 0);
  posix_spawn_file_actions_destroy(&actions);
  waitpid(child, &status, 0);

  Outcome outcome{WIFEXITED(status) ? WEXITSTATUS(status) : -1, read_file(streams / "out"), read_file(streams / "err")};
  EXPECT_LT(stopwatch.seconds(), kDeadlineSeconds) << "it hung: " << outcome.err;
  return outcome;
}

Outcome Program::lockstep(const Words& arguments, int ranks) const {
  return run(Words{program()} + arguments + (ranks > 1 ? Words{"--ranks", std::to_string(ranks)} : Words{}));
}

std::vector<Json> Program::metrics(const std::string& run_folder) const {
  std::vector<Json> records;
  for (const std::string& line : lines_of(read_file(scratch / run_folder / "metrics.jsonl"))) {
    records.push_back(Json::parse(line));
  }
  return records;
}

Path Program::newest_checkpoint(const std::string& run_folder) const {
  const Path checkpoints = scratch / run_folder / "checkpoints";
  return checkpoints / names_in(checkpoints).back();
}

}  // namespace lockstep::test
