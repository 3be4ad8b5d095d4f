#include "lockstep/config/schema.h"

#include "cli/commands/declare.h"
#include "cli/setup.h"

namespace lockstep::cli {
namespace {

struct SchemaArguments {
  bool markdown = false;
};

class SchemaCommand final : public Command {
 public:
  explicit SchemaCommand(CLI::App& command) {
    command.add_flag("--markdown", arguments_.markdown, "Print the reference of all keys in its place");
  }

  ExitStatus run(const Invocation& invocation) const override {
    const Cluster& cluster = invocation.cluster;
    cluster.on_root([&] { print_part_of_result(arguments_.markdown ? config_reference() : config_schema()); });
    return ExitStatus::kDone;
  }

 private:
  SchemaArguments arguments_;
};

}  // namespace

CommandType schema_command() {
  return {
      .name = "schema", .description = "Print the JSON Schema of configs", .declare = CommandType::make<SchemaCommand>};
}

}  // namespace lockstep::cli
