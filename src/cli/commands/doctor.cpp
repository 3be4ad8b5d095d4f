#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "cli/checkups.h"
#include "cli/commands/declare.h"
#include "cli/devices.h"
#include "cli/inventory.h"
#include "cli/launch.h"
#include "cli/setup.h"
#include "lockstep/backend/cuda/loader.h"
#include "lockstep/core/stopwatch.h"
#include "lockstep/core/units.h"
#include "lockstep/selftest/cases.h"

namespace lockstep::cli {
namespace {

struct DoctorArguments {
  ComputeOptions compute;
  LaunchOptions launch;
  std::vector<std::string> cases;
  bool list = false;
};

// The images are tiny so that no ReLU is likely to be close enough to zero for rounding to flip it.
constexpr const char* kResNet = R"("model": {"type": "resnet", "depth": 8},
    "data": {"type": "fake", "samples": 64, "eval_samples": 0, "image_size": 6, "classes": 10})";
constexpr const char* kTransformer = R"(
    "model": {"type": "gpt", "layers": 2, "heads": 2, "width": 32, "context": 16, "dropout": 0.1},
    "data": {"type": "fake", "samples": 64, "eval_samples": 0, "vocabulary": 50})";

/// Besides the ops' cases, --cases can name these.
constexpr const char* kResNetTraining = "training/resnet";
constexpr const char* kTransformerTraining = "training/transformer";
constexpr const char* kCollectives = "collectives/all";

std::vector<std::string> names_of_cases() {
  std::vector<std::string> names;
  for (const selftest::Case& test_case : selftest::all_cases()) names.push_back(test_case.name);
  names.insert(names.end(), {kResNetTraining, kTransformerTraining, kCollectives});
  return names;
}

bool is_wanted(const DoctorArguments& arguments, const std::string& name) {
  return arguments.cases.empty() ||
         std::ranges::any_of(arguments.cases, [&](const std::string& prefix) { return name.starts_with(prefix); });
}

/// The cards that this process sees, and the names that --cases can match.
Record listing() {
  std::vector<Record> cards;
  for (const cuda::Card& card : cuda::survey().cards) {
    cards.push_back(
        {{"name", card.name}, {"compute_capability", card.compute_capability}, {"memory_bytes", card.memory_bytes}});
  }
  Record libraries;
  for (const cuda::Library& library : cuda::survey().libraries) libraries.add(library.name, library.loaded);
  return {{"cards", Record::list(cards)},
          {"obstacle", cuda::survey().obstacle},
          {"libraries", libraries.nested()},
          {"cases", Record::list(names_of_cases())}};
}

void check_arguments(const DoctorArguments& arguments) {
  for (const std::string& prefix : arguments.cases) {
    if (std::ranges::none_of(names_of_cases(), [&](const std::string& name) { return name.starts_with(prefix); })) {
      refuse("--cases {} matches no case; their names start like convolution/, and --list prints them", prefix);
    }
  }
  // Other keys could make a healthy device fail, since the tolerances assume these exact models and full f32.
  static constexpr std::array kKeys{"cuda.deterministic", "cuda.autotune",  "cuda.graphs",
                                    "cuda.attention",     "cuda.self_test", "train.timeout_seconds"};
  for (const std::string& assignment : arguments.compute.assignments) {
    if (const std::string key = parse_setting(assignment).key; std::ranges::count(kKeys, key) == 0) {
      refuse("doctor cannot set {}; it takes only {}", key, fmt::join(kKeys, ", "));
    }
  }
}

Config trial_config(const char* model_and_data, const DoctorArguments& arguments, const Cluster& cluster) {
  return share_config(cluster, [&] {
    const std::string text = std::string("{") + model_and_data + R"(, "output_dir": null,
        "train": {"steps": 3, "batch_size": 12, "micro_batch_size": 4, "precision": "f32", "timeout_seconds": 60},
        "schedule": {"type": "constant", "warmup_steps": 0}, "cuda": {"autotune": false}})";
    Config config = Config::parse(text, "doctor", parse_settings(arguments.compute.assignments));
    if (config.cuda.attention == CudaConfig::Attention::kCudnn) {
      refuse(R"(doctor has cases that cuDNN's attention does not take; set cuda.attention to "auto" or "own")");
    }
    return config;
  });
}

std::vector<DType> precisions_to_test(const DoctorArguments& arguments, const Machine& machine) {
  const bool lacks_bf16 = machine.backend.has_own_memory() && !machine.backend.prefers_bf16();
  if (arguments.compute.precision == "bf16") {
    machine.cluster.together([&] {
      if (lacks_bf16) refuse("{} has no bf16 arithmetic; use --precision f16 or f32", machine.backend.description());
    });
    return {DType::kBF16};
  }
  if (arguments.compute.precision == "f16") return {DType::kF16};
  if (arguments.compute.precision == "f32") return {DType::kF32};
  return {DType::kF32, machine.cluster.max(lacks_bf16 ? 1 : 0) == 1 ? DType::kF16 : DType::kBF16};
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

/// Collective. Prints each failure as it comes, and goes on unless a device is lost. Returns whether all passed.
bool check_ops(const DoctorArguments& arguments, const Machine& machine, DType precision) {
  const Cluster& cluster = machine.cluster;
  int64_t cases = 0;
  bool passed = true;
  for (const selftest::Case& test_case : selftest::all_cases()) {
    if (!is_wanted(arguments, test_case.name) || (test_case.communicates && cluster.size() > 1)) continue;
    if (cluster.min(test_case.runs_on(machine.backend, precision) ? 1 : 0) == 0) continue;
    ++cases;
    CaseOutcome outcome;
    cluster.together([&] { outcome = run_case(machine.backend, test_case, precision); });
    if (cluster.max(outcome.failure.empty() ? 0 : 1) == 0) continue;
    const std::string name = fmt::format("{} in {}", test_case.name, to_string(precision));
    passed = report(cluster, {name + ": " + outcome.failure, outcome.failure.empty()});
    cluster.together([&] {
      if (outcome.device_lost)
        fail("the device has faulted in {}; to test the other cases, name them in --cases", name);
    });
  }
  if (!passed || cases == 0) return passed;
  return report(cluster, {fmt::format("{} of ops in {} agree with the reference", count_of(cases, "case"),
                                      to_string(precision))});
}

/// Collective. Checks each collective that a job can use, and the f32 all-reduce at a size that shows the links' speed.
bool check_collectives(const Machine& machine) {
  using enum ops::Collective;
  bool passed = report(machine.cluster, check_collective(machine, kAllReduce, DType::kF32, 64 * kMebibyte));
  for (const auto& [collective, dtype] : {std::pair{kAllReduce, DType::kBF16},
                                          {kAllReduce, DType::kI64},
                                          {kReduceScatter, DType::kF32},
                                          {kReduceScatter, DType::kBF16},
                                          {kAllGather, DType::kF32},
                                          {kAllGather, DType::kBF16}}) {
    passed &= report(machine.cluster, check_collective(machine, collective, dtype, 4 * kMebibyte));
  }
  return passed;
}

class DoctorCommand final : public Command {
 public:
  explicit DoctorCommand(CLI::App& command) {
    add_options(command, arguments_.compute);
    add_options(command, arguments_.launch);
    command.add_option("--cases", arguments_.cases, "Test only the cases whose names start like this")
        ->type_name("PREFIX");
    command.add_flag("--list", arguments_.list, "Test nothing, and print the cards and the cases' names as JSON");
  }

  ExitStatus run(const Invocation& invocation) const override {
    const Cluster& cluster = invocation.cluster;
    if (!arguments_.list) {
      if (const auto status = launch_if_needed(invocation, arguments_.launch, arguments_.compute)) return *status;
    }
    const Stopwatch stopwatch;
    cluster.together([&] { check_arguments(arguments_); });
    if (arguments_.list) {
      print_on_root(cluster, listing().json());
      return ExitStatus::kDone;
    }
    print_on_root(cluster, describe_hosts(arguments_.compute, cluster));

    const Config resnet = trial_config(kResNet, arguments_, cluster);
    const LocalMachine local(arguments_.compute, resnet, cluster, {.on_all_cards = true});
    const Machine& machine = local.get();
    const Backend& backend = machine.backend;
    const int64_t free_bytes = backend.has_own_memory() ? backend.own_memory().free_bytes : machine.free_memory_bytes;
    for (const std::string& line :
         cluster.gather(fmt::format("{} tests {}, with {} free", cluster.describe(cluster.rank()),
                                    backend.description(), format_bytes(free_bytes)))) {
      print_on_root(cluster, line);
    }

    bool healthy = true;
    for (const DType precision : precisions_to_test(arguments_, machine))
      healthy &= check_ops(arguments_, machine, precision);
    if (is_wanted(arguments_, kResNetTraining)) healthy &= report(cluster, check_training(machine, resnet));
    if (is_wanted(arguments_, kTransformerTraining)) {
      healthy &= report(cluster, check_training(machine, trial_config(kTransformer, arguments_, cluster)));
    }
    if (is_wanted(arguments_, kCollectives) && cluster.size() > 1) {
      healthy &= check_collectives(machine);
    } else if (is_wanted(arguments_, kCollectives)) {
      print_on_root(cluster, "skipped an all-reduce, which needs two ranks");
    }
    if (!healthy) {
      throw SharedError(ExitStatus::kFailed, "the self-test failed; do not train here until the cause is known");
    }
    print_on_root(cluster, "The self-test passed in " + format_duration(stopwatch.seconds()) + ".");
    return ExitStatus::kDone;
  }

 private:
  DoctorArguments arguments_;
};

}  // namespace

CommandType doctor_command() {
  return {.name = "doctor",
          .description = "Report versions and devices, and test them",
          .declare = CommandType::make<DoctorCommand>,
          .computes = true};
}

}  // namespace lockstep::cli
