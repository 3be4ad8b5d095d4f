#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <map>
#include <sstream>

#include "cli/commands/declare.h"
#include "cli/version.h"

namespace lockstep::cli {
namespace {

std::map<std::string, std::string> terms_of(const CLI::App& command) {
  static constexpr std::array kEachHostsOwn{"--device", "--threads", "--ranks", "--hosts", "--hostfile"};
  std::map<std::string, std::string> terms{{"the command", command.get_name()}};
  for (const CLI::Option* option : command.parse_order()) {
    const std::string name = option->get_name();
    if (name == "--set") {
      for (const std::string& assignment : option->results())
        terms[parse_setting(assignment).key] = assignment.substr(assignment.find('=') + 1);
    } else if (std::ranges::count(kEachHostsOwn, name) == 0 && !terms.contains(name)) {
      terms[name] = fmt::format("{}", fmt::join(option->results(), " "));
    }
  }
  return terms;
}

}  // namespace

CommandLine parse_command_line(int argc, const char* const* argv) {
  CLI::App app("Trains and runs models of images and text, alone or data-parallel under mpirun.", "lockstep");
  app.set_version_flag("--version", version_text);
  app.require_subcommand(0, 1);
  std::map<std::string, std::unique_ptr<Command>> commands;
  for (const CommandType& type : all_commands())
    commands[type.name] = type.declare(*app.add_subcommand(type.name, type.description));

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    std::ostringstream text;
    app.exit(request, text);
    return {.help = text.str()};
  } catch (const CLI::ParseError& error) {
    const auto chosen = app.get_subcommands();
    refuse("{}; see `lockstep {}--help`", error.what(), chosen.empty() ? "" : chosen.front()->get_name() + " ");
  }
  if (app.get_subcommands().empty())
    refuse("a command is required, such as train, eval or generate; see `lockstep --help`");
  const CLI::App& chosen = *app.get_subcommands().front();
  return {.command = std::move(commands.at(chosen.get_name())), .terms = terms_of(chosen)};
}

}  // namespace lockstep::cli
