#include "lockstep/config/schema.h"

#include "cli/setup.h"

namespace lockstep::cli {

ExitStatus run_schema(const Arguments& arguments, const Cluster& cluster) {
  cluster.on_root([&] { print_part_of_result(arguments.markdown ? config_reference() : config_schema()); });
  return ExitStatus::kDone;
}

}  // namespace lockstep::cli
