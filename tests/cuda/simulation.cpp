#include "cuda/simulation.h"

#include <algorithm>
#include <cmath>

#include "lockstep/core/units.h"
#include "lockstep/selftest/cases.h"

namespace lockstep::test {
namespace {

/// What the CPU backend allows itself between different numbers of ranks.
constexpr double kWeightRounding = 5e-6;
/// As a share of the loss: what the CPU backend is allowed against PyTorch.
constexpr double kLossRounding = 1e-5;

}  // namespace

std::string module_path(const std::string& name) { return LOCKSTEP_SIMULATED_FOLDER "/" + name + ".so"; }

Words Simulation::rank(const Words& environment) const {
  // MPI keeps memory until the end, and a leak check needs ptrace, which containers often deny.
  return Words{"env",
               "--unset=CUDA_VISIBLE_DEVICES",
               "--unset=NCCL_HOSTID",
               "ASAN_OPTIONS=detect_leaks=0",
               "XDG_CACHE_HOME=" + cache.string(),
               "LOCKSTEP_CUDA_MODULE=" + module_path(module)} +
         environment + Words{module == "sanitized" ? LOCKSTEP_SIMULATED_FOLDER "/sanitized_lockstep" : program()};
}

Outcome Simulation::run_ranks(const std::vector<Words>& environments, const Words& arguments) const {
  Words command = mpirun();
  for (const Words& environment : environments) {
    command = command + Words{"-np", "1"} + rank(environment) + arguments + Words{":"};
  }
  command.pop_back();
  return run(command);
}

Outcome Simulation::run_on_two_ranks(const Words& arguments, const Words& environment) const {
  return run(mpirun() + Words{"-np", "2"} + rank(environment) + arguments);
}

Words Simulation::small_job(const std::string& name, const std::string& precision) {
  return Words{"train", config(name), "--precision", precision} +
         set({"train.batch_size=11", "train.micro_batch_size=3", "train.log_every=1", "data.eval_samples=7"});
}

// Where rounding takes a ReLU's input across zero, two runs part by far more than rounding. This one is too small and
// short to have such an input.
Words Simulation::resnet_job(const std::string& precision) {
  return small_job("smoke_resnet", precision) +
         set({"data.image_size=6", "train.steps=3", "optimizer.learning_rate=0.05"});
}

// Adam's default epsilon would blow the rounding error of gradients that are truly zero up into whole steps.
Words Simulation::transformer_job(const std::string& precision) {
  return small_job("smoke_transformer", precision) + set({"train.steps=4", "optimizer.epsilon=1e-4"});
}

void Simulation::prove_kernels(const Words& job) const {
  run_on_two_ranks(job + set({"train.steps=1", "output_dir=null"})).result();
}

Outcome Simulation::train(const Words& job, const std::string& device, const std::string& folder,
                          const Words& environment) const {
  Outcome outcome = run_on_two_ranks(job + Words{"--device", device, "--output", folder}, environment);
  EXPECT_EQ(outcome.result()["device"], device);
  return outcome;
}

testing::AssertionResult Simulation::losses_agree(const std::string& folder, const std::string& expected_folder,
                                                  double share) const {
  const std::vector<Json> records = metrics(folder);
  const std::vector<Json> expected_records = metrics(expected_folder);
  if (records.empty() || records.size() != expected_records.size()) {
    return testing::AssertionFailure() << records.size() << " records, expected " << expected_records.size();
  }
  for (std::size_t index = 0; index < records.size(); ++index) {
    const double ratio = records[index]["loss"].get<double>() / expected_records[index]["loss"].get<double>();
    if (std::abs(ratio - 1) < share) continue;
    return testing::AssertionFailure() << "the loss differs: " << records[index] << " for " << expected_records[index];
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult Simulation::agree(const std::string& folder, const std::string& expected_folder) const {
  if (testing::AssertionResult losses = losses_agree(folder, expected_folder, kLossRounding); !losses) return losses;
  const auto weights = read_f32_tensors(newest_checkpoint(folder) / "model.safetensors");
  for (const auto& [name, expected] : read_f32_tensors(newest_checkpoint(expected_folder) / "model.safetensors")) {
    for (std::size_t index = 0; index < expected.size(); ++index) {
      const double difference = std::abs(weights.at(name).at(index) - expected[index]);
      if (difference < kWeightRounding) continue;
      return testing::AssertionFailure() << name << "[" << index << "] differs by " << difference;
    }
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult Simulation::ops_pass(const std::string& prefix, const std::string& precision,
                                              const Words& environment) const {
  const Outcome outcome = run(rank(environment) + Words{"doctor", "--device", "cuda", "--ranks", "1", "--precision",
                                                        precision, "--cases", prefix});
  const auto cases = std::ranges::count_if(selftest::all_cases(),
                                           [&](const selftest::Case& each) { return each.name.starts_with(prefix); });
  const std::string verdict = "ok      " + count_of(cases, "case") + " of ops in " + precision + " agree";
  return testing::AssertionResult(outcome.status == 0 && outcome.out.find(verdict) != std::string::npos)
         << outcome.out << outcome.err;
}

}  // namespace lockstep::test
