#include "train/step_inspector.h"

#include <algorithm>

#include "lockstep/diagnostics/dump.h"

namespace lockstep {

StepInspector::StepInspector(const Cluster& cluster, const Config& config, const TrainingOptions& options,
                             int64_t first_step, int64_t last_step)
    : cluster_(cluster),
      output_dir_(config.output_dir),
      first_step_(first_step),
      last_step_(last_step),
      dump_step_(options.dump.empty() ? 0 : options.dump_step.value_or(first_step)),
      trace_(options.trace),
      profile_(cluster) {}

void StepInspector::check(const JobPlan& plan) const {
  check_dump(plan);
  if (dump_step_ > 0 && (dump_step_ < first_step_ || dump_step_ > last_step_))
    refuse("--dump-step must be one of this launch's steps, {} to {}, got {}", first_step_, last_step_, dump_step_);
}

void StepInspector::take_step(Replica& replica, int64_t step, double learning_rate) {
  // The first steps touch their memory for the first time, so a launch that is long enough profiles later ones.
  const int64_t last_profiled = std::min(last_step_, first_step_ + 1 + Profile::kSteps);
  if (step == dump_step_) {
    const Path folder = output_dir_.value_or(std::filesystem::current_path());
    step_and_dump(replica, learning_rate, cluster_, folder / fmt::format("dump-{:08}.safetensors", step));
  } else if (trace_ && step <= last_profiled && step > last_profiled - Profile::kSteps) {
    profile_.time_step(replica, learning_rate);
  } else {
    replica.step(learning_rate);
  }
  if (trace_ && step == last_profiled) profile_.report(*trace_);
}

}  // namespace lockstep
