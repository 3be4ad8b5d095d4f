#include "cli/devices.h"
#include "cli/setup.h"
#include "lockstep/train/training.h"

namespace lockstep::cli {

void run_train(const Arguments& arguments, const Cluster& cluster) {
  const Config config = load_config(arguments, cluster);
  TrainingOptions options{.stop_after = arguments.stop_after};
  if (arguments.resume) options.resume = ResumePolicy::kEvenIfChanged;
  if (arguments.fresh) options.resume = ResumePolicy::kNever;
  const LocalMachine machine(arguments, config, cluster);
  print_on_root(cluster, train(machine.get(), config, options));
}

}  // namespace lockstep::cli
