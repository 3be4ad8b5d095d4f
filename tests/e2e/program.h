#pragma once

#include <nlohmann/json.hpp>

#include <memory>
#include <string>
#include <vector>

#include "lockstep/core/stopwatch.h"
#include "support/files.h"

/// Runs the real program, under the real mpirun.
namespace lockstep::test {

using Json = nlohmann::json;
using Words = std::vector<std::string>;

Words operator+(Words first, const Words& second);

struct Outcome {
  int status = 0;
  std::string out;
  std::string err;

  /// The one line of standard output, from a command that must have succeeded.
  Json result() const;
  /// The one error line, from a command that must have ended with `expected_status`.
  std::string error(int expected_status = 2) const;
};

/// A command in the background. One that has not ended after two minutes is killed, and fails the test.
class Process {
 public:
  Process(const Words& command, const Path& folder);
  ~Process();
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  int id() const { return id_; }
  /// Returns once standard error has this text.
  void await(const std::string& text) const;
  Outcome finish();

 private:
  ScratchFolder streams_;
  Stopwatch age_;
  int id_ = 0;
};

/// False for a zombie too.
bool is_running(int process_id);

/// Each test runs its commands in a scratch folder of its own.
class Program : public ::testing::Test {
 protected:
  static std::string program();
  static std::string config(const std::string& name) { return source_path("configs/" + name + ".json"); }
  /// "--set", "KEY=VALUE" for each.
  static Words set(const Words& assignments);
  /// mpirun with the flags that let it run as root and on few cores.
  static Words mpirun();

  Process start(const Words& command) const { return {command, scratch.path()}; }
  /// mpirun and the program, with each rank's process id left for rank_id().
  static Words on_ranks(int ranks);
  int rank_id(int rank) const;
  /// Two ranks, of which `odd_rank` is started through the command `wrapper`.
  static Words unequal(int odd_rank, const std::string& wrapper);
  Outcome run_unequal(int odd_rank, const std::string& wrapper, const Words& arguments) const;
  Outcome run(const Words& command) const;
  Outcome lockstep(const Words& arguments, int ranks = 1) const;
  /// Whether strace is there, and may trace.
  bool can_trace() const;

  std::vector<Json> metrics(const std::string& run_folder) const;
  Path newest_checkpoint(const std::string& run_folder) const;

  ScratchFolder scratch;
};

}  // namespace lockstep::test
