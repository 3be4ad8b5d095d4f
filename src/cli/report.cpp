#include "cli/setup.h"
#include "lockstep/train/run_files.h"

namespace lockstep::cli {

ExitStatus run_report(const Arguments& arguments, const Cluster& cluster) {
  cluster.on_root([&] {
    const Path target = arguments.output_file;
    require_replaceable(target, ".html");
    std::vector<RunOnRecord> runs;
    runs.reserve(arguments.files.size());
    for (const std::string& folder : arguments.files) runs.push_back(read_run(folder));
    std::error_code shown_by_the_next_call;
    create_directories(target.parent_path(), shown_by_the_next_call);
    replace_file(target, report_page(runs));
    print_result(Record{{"output", target.string()}, {"runs", std::ssize(runs)}}.json());
  });
  return ExitStatus::kDone;
}

}  // namespace lockstep::cli
