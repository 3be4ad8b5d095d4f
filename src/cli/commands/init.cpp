#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "cli/commands/declare.h"
#include "cli/setup.h"
#include "lockstep/config/schema.h"
#include "lockstep/core/log.h"
#include "lockstep/core/units.h"
#include "lockstep/formats/file.h"

namespace lockstep::cli {
namespace {

struct InitArguments {
  std::string config;
  std::optional<std::string> example;
  std::optional<std::string> data;
};

constexpr const char* kSchemaFile = "lockstep.schema.json";
constexpr const char* kUsualExample = "fashion_mnist";

// Each starter template has the placeholders {schema}, {type}, {key} and {path}.
constexpr const char* kImageStarter =
#include <starter_images.txt.inc>
    ;
constexpr const char* kTextStarter =
#include <starter_text.txt.inc>
    ;
constexpr const char* kLabeledTextStarter =
#include <starter_labeled_text.txt.inc>
    ;
constexpr const char* kChatStarter =
#include <starter_chat.txt.inc>
    ;

/// A commented starter config for the data at a path. Data that is not recognized for certain is treated as text.
std::string starter_for(const std::string& path, const std::string& schema) {
  const SourceType* type = source_type_of(path);
  if (type == nullptr) type = source_type_of(path, ModelKind::kTextDecoder);
  Json quoted = Json::object();
  apply({"--data", path}, quoted);
  return fmt::format(fmt::runtime(type->suits(ModelKind::kImageClassifier) ? kImageStarter
                                  : type->suits(ModelKind::kTextEncoder)   ? kLabeledTextStarter
                                  : type->holds_conversations              ? kChatStarter
                                                                           : kTextStarter),
                     fmt::arg("schema", schema), fmt::arg("type", type->name),
                     fmt::arg("key", type->has_both_splits ? "path" : "train"),
                     fmt::arg("path", quoted["--data"].dump()));
}

class InitCommand final : public Command {
 public:
  explicit InitCommand(CLI::App& command) {
    command.add_option("NAME", arguments_.config, "It writes NAME.json")->required();
    CLI::Option* data = add_text(command, "--data", arguments_.data,
                                 "Your images, text or conversations, for which to write the config")
                            ->type_name("PATH");
    command
        .add_option("--example", arguments_.example,
                    "The shipped config to copy; by default the one called NAME, or fashion_mnist")
        ->transform(one_of(example_names()))
        ->excludes(data);
  }

  ExitStatus run(const Invocation& invocation) const override {
    const Cluster& cluster = invocation.cluster;
    cluster.on_root([&] {
      Path file = arguments_.config;
      if (!file.has_filename()) refuse("NAME must name a file, such as my_run; got \"{}\"", file.string());
      if (file.extension() != ".json" && file.extension() != ".jsonc") file += ".json";
      if (is_present(file)) refuse("{} exists; choose another name", file.string());
      const Path folder = absolute(file).parent_path();
      if (!is_directory(folder)) refuse("there is no folder {}; make it first", folder.string());

      const std::vector<std::string> names = example_names();
      const bool named_after_one = std::ranges::count(names, file.stem().string()) > 0;
      const std::string example = arguments_.example.value_or(named_after_one ? file.stem().string() : kUsualExample);
      const std::string schema = std::string("./") + kSchemaFile;
      const std::string text =
          arguments_.data ? starter_for(*arguments_.data, schema) : commented_example(example, schema);
      replace_file(folder / kSchemaFile, config_schema());
      replace_file(file, text);
      if (!arguments_.data && !arguments_.example && !named_after_one) {
        log::info("this is a copy of {}. For your own images or text, pass --data PATH; --example chooses among {}",
                  example, fmt::join(names, ", "));
      }
      log::info("next: lockstep train {}", shell_word(file));
      print_result(Record{{"output", file.string()},
                          {"example", arguments_.data ? Record::Field(Record::Json{"null"}) : example}}
                       .json());
    });
    return ExitStatus::kDone;
  }

 private:
  InitArguments arguments_;
};

}  // namespace

CommandType init_command() {
  return {.name = "init",
          .description = "Write a commented config to start from",
          .declare = CommandType::make<InitCommand>};
}

}  // namespace lockstep::cli
