#include "e2e/program.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <sstream>
#include <thread>

namespace lockstep::test {
namespace {

constexpr int kDeadlineSeconds = 120;
constexpr std::chrono::milliseconds kPoll{2};

/// Open MPI spends a fifth of a second on loading fabrics that are not there, and two on killing a job that has failed.
/// Tests that start `--ranks` themselves keep both habits, and those that use on_ranks() the second.
constexpr const char* kNoFabric = "OMPI_MCA_pml=ob1";
Words without_pauses() { return {"env", kNoFabric, "OMPI_MCA_odls_base_sigkill_timeout=0"}; }

Words plain_mpirun() { return {"mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"}; }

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

Process::Process(const Words& command, const Path& folder) {
  Words words = Words{"env", "--default-signal", "--chdir", folder} + command;
  std::vector<char*> argv;
  for (std::string& word : words) argv.push_back(word.data());
  argv.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, (streams_ / "out").c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, (streams_ / "err").c_str(), O_WRONLY | O_CREAT, 0600);
  EXPECT_EQ(posix_spawnp(&id_, argv.front(), &actions, nullptr, argv.data(), environ), 0);
  posix_spawn_file_actions_destroy(&actions);
}

Process::~Process() {
  if (id_ == 0) return;
  kill(id_, SIGKILL);
  waitpid(id_, nullptr, 0);
}

void Process::await(const std::string& text) const {
  for (siginfo_t ended{}; read_file(streams_ / "err").find(text) == std::string::npos;
       std::this_thread::sleep_for(kPoll)) {
    if (ended.si_pid != 0 || age_.seconds() > kDeadlineSeconds) {
      throw std::runtime_error("it never said " + text + ": " + read_file(streams_ / "err"));
    }
    waitid(P_PID, id_, &ended, WEXITED | WNOHANG | WNOWAIT);
  }
}

Outcome Process::finish() {
  int status = 0;
  for (; waitpid(id_, &status, WNOHANG) == 0; std::this_thread::sleep_for(kPoll)) {
    if (age_.seconds() > kDeadlineSeconds) kill(id_, SIGKILL);
  }
  id_ = 0;
  Outcome outcome{WIFEXITED(status) ? WEXITSTATUS(status) : -1, read_file(streams_ / "out"),
                  read_file(streams_ / "err")};
  EXPECT_LT(age_.seconds(), kDeadlineSeconds) << "it hung: " << outcome.err;
  return outcome;
}

bool is_running(int process_id) {
  std::error_code gone;
  return !std::filesystem::read_symlink("/proc/" + std::to_string(process_id) + "/exe", gone).empty();
}

std::string Program::program() { return LOCKSTEP_PROGRAM; }

Words Program::set(const Words& assignments) {
  Words words;
  for (const std::string& assignment : assignments) words.insert(words.end(), {"--set", assignment});
  return words;
}

Words Program::mpirun() { return without_pauses() + plain_mpirun(); }

Words Program::on_ranks(int ranks) {
  return Words{"env", kNoFabric} + plain_mpirun() +
         Words{"-np",    std::to_string(ranks), "sh", "-c", R"(echo $$ >id$OMPI_COMM_WORLD_RANK; exec "$@")", "sh",
               program()};
}

int Program::rank_id(int rank) const { return std::stoi(read_file(scratch / ("id" + std::to_string(rank)))); }

Outcome Program::run(const Words& command) const { return start(command).finish(); }

Words Program::unequal(int odd_rank, const std::string& wrapper) {
  const std::string script =
      "[ $OMPI_COMM_WORLD_RANK = " + std::to_string(odd_rank) + " ] && exec " + wrapper + R"( "$@"; exec "$@")";
  // Open MPI's shared-memory files would fall under a limit on file size.
  return Words{"env", "PMIX_MCA_gds=hash", "OMPI_MCA_btl=self,tcp", "OMPI_MCA_btl_tcp_if_include=lo"} + mpirun() +
         Words{"-np", "2", "sh", "-c", script, "sh", program()};
}

Outcome Program::run_unequal(int odd_rank, const std::string& wrapper, const Words& arguments) const {
  return run(unequal(odd_rank, wrapper) + arguments);
}

bool Program::can_trace() const { return run({"strace", "-o", "/dev/null", "true"}).status == 0; }

Outcome Program::lockstep(const Words& arguments, int ranks) const {
  return run(without_pauses() + Words{program()} + arguments +
             (ranks > 1 ? Words{"--ranks", std::to_string(ranks)} : Words{}));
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
