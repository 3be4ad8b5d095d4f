#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "cli/setup.h"
#include "lockstep/config/schema.h"
#include "lockstep/core/log.h"
#include "lockstep/core/units.h"
#include "lockstep/formats/file.h"

namespace lockstep::cli {
namespace {

constexpr const char* kSchemaFile = "lockstep.schema.json";
constexpr const char* kUsualExample = "smoke_resnet";

}  // namespace

ExitStatus run_init(const Arguments& arguments, const Cluster& cluster) {
  cluster.on_root([&] {
    Path file = arguments.config;
    if (!file.has_filename()) refuse("NAME must name a file, such as my_run; got \"{}\"", file.string());
    if (file.extension() != ".json" && file.extension() != ".jsonc") file += ".json";
    if (is_present(file)) refuse("{} exists; choose another name", file.string());
    const Path folder = absolute(file).parent_path();
    if (!is_directory(folder)) refuse("there is no folder {}; make it first", folder.string());

    const std::vector<std::string> names = example_names();
    const std::string stem = file.stem();
    const bool named_after_one = std::ranges::count(names, stem) > 0;
    const std::string example = arguments.example.value_or(named_after_one ? stem : kUsualExample);
    replace_file(folder / kSchemaFile, config_schema());
    replace_file(file, commented_example(example, std::string("./") + kSchemaFile));
    if (!arguments.example && !named_after_one) {
      log::info("it is a copy of {}; --example chooses among {}", example, fmt::join(names, ", "));
    }
    log::info("next: lockstep train {}", shell_word(file));
    print_result(Record{{"output", file.string()}, {"example", example}}.json());
  });
  return ExitStatus::kDone;
}

}  // namespace lockstep::cli
