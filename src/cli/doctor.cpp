#include <algorithm>

#include "cli/checkups.h"
#include "cli/devices.h"
#include "cli/inventory.h"
#include "cli/setup.h"
#include "lockstep/core/stopwatch.h"
#include "lockstep/core/units.h"

namespace lockstep::cli {
namespace {

// The images are tiny so that no ReLU is likely to be close enough to zero for rounding to flip it.
constexpr const char* kResNet = R"("model": {"type": "resnet", "depth": 8},
    "data": {"type": "fake", "samples": 64, "eval_samples": 0, "image_size": 6, "classes": 10})";
constexpr const char* kTransformer = R"(
    "model": {"type": "gpt", "layers": 2, "heads": 2, "width": 32, "context": 16, "dropout": 0.1},
    "data": {"type": "fake", "samples": 64, "eval_samples": 0, "vocabulary": 50})";

Config trial_config(const char* model_and_data, const Arguments& arguments, const Cluster& cluster) {
  return share_config(cluster, [&] {
    const std::string text = std::string("{") + model_and_data + R"(, "output_dir": null,
        "train": {"steps": 3, "batch_size": 12, "micro_batch_size": 4, "precision": "f32", "timeout_seconds": 60},
        "schedule": {"type": "constant", "warmup_steps": 0}, "cuda": {"autotune": false}})";
    std::vector<Setting> settings;
    for (const std::string& assignment : arguments.settings) settings.push_back(parse_setting(assignment));
    return Config::parse(text, "doctor", settings);
  });
}

std::vector<DType> precisions_to_test(const Arguments& arguments, const Machine& machine) {
  if (arguments.precision == "f32") return {DType::kF32};
  if (arguments.precision == "bf16") return {DType::kBF16};
  const bool lacks_bf16 = machine.backend.has_own_memory() && !machine.backend.prefers_bf16();
  if (machine.cluster.max(lacks_bf16 ? 1 : 0) == 1) return {DType::kF32};
  return {DType::kF32, DType::kBF16};
}

/// Collective. Prints each failure, or else rank 0's finding. Returns whether all passed.
bool report(const Cluster& cluster, const Finding& finding) {
  const std::string place = cluster.size() > 1 ? cluster.describe(cluster.rank()) + ": " : "";
  std::string failures;
  for (const std::string& line : cluster.gather(finding.passed ? "" : "FAILED  " + place + finding.text)) {
    if (!line.empty()) failures += (failures.empty() ? "" : "\n") + line;
  }
  print_on_root(cluster, failures.empty() ? "ok      " + finding.text : failures);
  return failures.empty();
}

}  // namespace

void run_doctor(const Arguments& arguments, const Cluster& cluster) {
  const Stopwatch stopwatch;
  print_on_root(cluster, describe_hosts(arguments, cluster));

  const Config resnet = trial_config(kResNet, arguments, cluster);
  const LocalMachine local(arguments, resnet, cluster);
  const Machine& machine = local.get();
  const Backend& backend = machine.backend;
  const int64_t free_bytes = backend.has_own_memory() ? backend.own_memory().free_bytes : machine.free_memory_bytes;
  for (const std::string& line :
       cluster.gather(fmt::format("{} tests {}, with {} free", cluster.describe(cluster.rank()), backend.description(),
                                  format_bytes(free_bytes)))) {
    print_on_root(cluster, line);
  }

  bool healthy = true;
  const bool tests_all = arguments.cases.empty();
  for (const DType precision : precisions_to_test(arguments, machine)) {
    healthy &=
        report(cluster, check_ops(machine, precision, tests_all ? std::vector<std::string>{""} : arguments.cases));
  }
  if (tests_all) {
    healthy &= report(cluster, check_training(machine, resnet));
    healthy &= report(cluster, check_training(machine, trial_config(kTransformer, arguments, cluster)));
    if (cluster.size() > 1) {
      healthy &= report(cluster, check_all_reduce(machine));
    } else {
      print_on_root(cluster, "skipped an all-reduce, which needs two ranks");
    }
  }
  if (!healthy)
    throw SharedError(ExitStatus::kFailed, "the self-test failed; do not train here until the cause is known");
  print_on_root(cluster, "The self-test passed in " + format_duration(stopwatch.seconds()) + ".");
}

}  // namespace lockstep::cli
