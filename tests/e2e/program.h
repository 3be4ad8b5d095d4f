#pragma once

#include <nlohmann/json.hpp>

#include <string>
#include <vector>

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

/// Each test runs its commands in a scratch folder of its own.
class Program : public ::testing::Test {
 protected:
  static std::string program();
  static std::string config(const std::string& name) { return source_path("configs/" + name + ".json"); }
  /// "--set", "KEY=VALUE" for each.
  static Words set(const Words& assignments);
  /// mpirun with the flags that let it run as root and on few cores.
  static Words mpirun();

  /// A command that has not ended after two minutes is killed, and fails the test.
  Outcome run(const Words& command) const;
  Outcome lockstep(const Words& arguments, int ranks = 1) const;

  std::vector<Json> metrics(const std::string& run_folder) const;
  Path newest_checkpoint(const std::string& run_folder) const;

  ScratchFolder scratch;
};

}  // namespace lockstep::test
