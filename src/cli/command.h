#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "lockstep/cluster/cluster.h"
#include "lockstep/core/stopwatch.h"

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
}

namespace lockstep::cli {

/// How the program was started.
struct Invocation {
  const Cluster& cluster;
  Stopwatch since_launch;
  std::vector<std::string> words;  ///< The arguments, without the program's name.
};

/// A command of the program. Its constructor declares its options, and the parser fills them in.
class Command {
 public:
  virtual ~Command() = default;
  virtual ExitStatus run(const Invocation& invocation) const = 0;
};

/// What a file in src/cli/commands defines.
struct CommandType {
  template <class Class>
  static std::unique_ptr<Command> make(CLI::App& options) {
    return std::make_unique<Class>(options);
  }

  const char* name = "";
  const char* description = "";
  std::unique_ptr<Command> (*declare)(CLI::App& options) = nullptr;
  bool computes = false;         ///< The command runs a model, and so uses OpenMP.
  bool saves_on_signal = false;  ///< The command catches stop signals.
};

CommandType train_command();
CommandType plan_command();
CommandType bench_command();
CommandType eval_command();
CommandType predict_command();
CommandType embed_command();
CommandType generate_command();
CommandType chat_command();
CommandType tokenize_command();
CommandType export_command();
CommandType inspect_command();
CommandType report_command();
CommandType init_command();
CommandType schema_command();
CommandType doctor_command();

/// All commands, in the order in which the help lists them.
inline std::vector<CommandType> all_commands() {
  return {train_command(),   plan_command(),     bench_command(), eval_command(),     predict_command(),
          embed_command(),   generate_command(), chat_command(),  tokenize_command(), export_command(),
          inspect_command(), report_command(),   init_command(),  schema_command(),   doctor_command()};
}

struct CommandLine {
  std::unique_ptr<Command> command;
  std::string help;  ///< What to print if there is no command: the help or the version.
  /// The options that must be equal on all ranks, by name. A config setting is listed under its key.
  std::map<std::string, std::string> terms;
};

/// Refuses a wrong command line.
CommandLine parse_command_line(int argc, const char* const* argv);

}  // namespace lockstep::cli
