#include "cli/commands/declare.h"
#include "cli/setup.h"
#include "lockstep/core/units.h"
#include "lockstep/report/comparison_csv.h"
#include "lockstep/saved/run_files.h"

namespace lockstep::cli {
namespace {

struct ReportArguments {
  std::vector<std::string> files;
  std::string output_file;
};

class ReportCommand final : public Command {
 public:
  explicit ReportCommand(CLI::App& command) {
    command.add_option("RUN", arguments_.files, "Run folders")->required();
    command
        .add_option("--output", arguments_.output_file, "The page to write, or with a name in .csv the table of runs")
        ->type_name("FILE")
        ->required();
  }

  ExitStatus run(const Invocation& invocation) const override {
    const Cluster& cluster = invocation.cluster;
    cluster.on_root([&] {
      const Path target = arguments_.output_file;
      const bool is_csv = in_lower_case(target.extension()) == ".csv";
      require_replaceable(target, is_csv ? ".csv" : ".html");
      std::vector<RunOnRecord> runs;
      runs.reserve(arguments_.files.size());
      for (const std::string& folder : arguments_.files) runs.push_back(read_run(folder));
      std::error_code shown_by_the_next_call;
      create_directories(target.parent_path(), shown_by_the_next_call);
      replace_file(target, is_csv ? comparison_csv(runs) : report_page(runs));
      print_result(Record{{"output", target.string()}, {"runs", std::ssize(runs)}}.json());
    });
    return ExitStatus::kDone;
  }

 private:
  ReportArguments arguments_;
};

}  // namespace

CommandType report_command() {
  return {.name = "report",
          .description = "Rank runs and draw their curves, on one HTML page or as CSV",
          .declare = CommandType::make<ReportCommand>};
}

}  // namespace lockstep::cli
