#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "cli/checkups.h"
#include "cli/devices.h"
#include "cli/inventory.h"
#include "cli/setup.h"
#include "lockstep/core/stopwatch.h"
#include "lockstep/core/units.h"
#include "lockstep/selftest/cases.h"

namespace lockstep::cli {
namespace {

// The images are tiny so that no ReLU is likely to be close enough to zero for rounding to flip it.
constexpr const char* kResNet = R"("model": {"type": "resnet", "depth": 8},
    "data": {"type": "fake", "samples": 64, "eval_samples": 0, "image_size": 6, "classes": 10})";
constexpr const char* kTransformer = R"(
    "model": {"type": "gpt", "layers": 2, "heads": 2, "width": 32, "context": 16, "dropout": 0.1},
    "data": {"type": "fake", "samples": 64, "eval_samples": 0, "vocabulary": 50})";

void check_arguments(const Arguments& arguments) {
  for (const std::string& prefix : arguments.cases) {
    const auto matches = [&](const selftest::Case& test_case) { return test_case.name.starts_with(prefix); };
    if (std::ranges::none_of(selftest::all_cases(), matches)) {
      refuse("--cases {} matches no case; their names start like convolution/ or layer_norm/", prefix);
    }
  }
  // Any other could fail a healthy device, as the tolerances are those of these very models and of full f32.
  static constexpr std::array kKeys{"cuda.deterministic", "cuda.autotune", "cuda.graphs", "train.timeout_seconds"};
  for (const std::string& assignment : arguments.settings) {
    if (const std::string key = parse_setting(assignment).key; std::ranges::count(kKeys, key) == 0) {
      refuse("doctor cannot set {}; it takes only {}", key, fmt::join(kKeys, ", "));
    }
  }
}

Config trial_config(const char* model_and_data, const Arguments& arguments, const Cluster& cluster) {
  return share_config(cluster, [&] {
    const std::string text = std::string("{") + model_and_data + R"(, "output_dir": null,
        "train": {"steps": 3, "batch_size": 12, "micro_batch_size": 4, "precision": "f32", "timeout_seconds": 60},
        "schedule": {"type": "constant", "warmup_steps": 0}, "cuda": {"autotune": false}})";
    std::vector<Setting> settings;
    settings.reserve(arguments.settings.size());
    for (const std::string& assignment : arguments.settings) settings.push_back(parse_setting(assignment));
    return Config::parse(text, "doctor", settings);
  });
}

std::vector<DType> precisions_to_test(const Arguments& arguments, const Machine& machine) {
  const bool lacks_bf16 = machine.backend.has_own_memory() && !machine.backend.prefers_bf16();
  if (arguments.precision == "bf16") {
    machine.cluster.together([&] {
      if (lacks_bf16) refuse("{} has no bf16 arithmetic; use --precision f32", machine.backend.description());
    });
    return {DType::kBF16};
  }
  if (arguments.precision == "f32" || machine.cluster.max(lacks_bf16 ? 1 : 0) == 1) return {DType::kF32};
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

ExitStatus run_doctor(const Arguments& arguments, const Cluster& cluster) {
  const Stopwatch stopwatch;
  cluster.together([&] { check_arguments(arguments); });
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
  if (!healthy) {
    throw SharedError(ExitStatus::kFailed, "the self-test failed; do not train here until the cause is known");
  }
  print_on_root(cluster, "The self-test passed in " + format_duration(stopwatch.seconds()) + ".");
  return ExitStatus::kDone;
}

}  // namespace lockstep::cli
