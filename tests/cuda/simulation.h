#pragma once

#include <string>

#include "e2e/program.h"

namespace lockstep::test {

/// A module that CMakeLists.txt builds on the simulated device: "simulated", "sanitized", or a planted fault.
std::string module_path(const std::string& name);

/// Runs the real program with such a module.
class Simulation : public Program {
 protected:
  /// The start of a command for one rank. `environment` is a list of NAME=VALUE; see gpusim/settings.h.
  Words rank(const Words& environment = {}) const;
  /// Under mpirun, with an environment for each rank.
  Outcome run_ranks(const std::vector<Words>& environments, const Words& arguments) const;
  Outcome run_on_two_ranks(const Words& arguments, const Words& environment = {}) const;

  /// A few steps of a smoke config, with two micro-batches for each of two ranks, of which the last is not full.
  static Words resnet_job(const std::string& precision = "f32");
  static Words transformer_job(const std::string& precision = "f32");
  /// Trains on two ranks, or resumes.
  Outcome train(const Words& job, const std::string& device, const std::string& folder,
                const Words& environment = {}) const;
  /// So that the job's next start runs nothing but the job.
  void prove_kernels(const Words& job) const;

  /// Whether each loss that a run logged is within `share` of the expected one.
  testing::AssertionResult losses_agree(const std::string& folder, const std::string& expected_folder,
                                        double share) const;
  /// Whether two runs differ by no more than rounding, in their weights and in every loss that they logged.
  testing::AssertionResult agree(const std::string& folder, const std::string& expected_folder) const;
  /// Whether doctor finds that the op cases whose names start with `prefix` agree with the reference.
  testing::AssertionResult ops_pass(const std::string& prefix, const std::string& precision,
                                    const Words& environment = {}) const;

  std::string module = "simulated";
  /// The tests share one, so that each kernel is proved once. One that plants a fault in a library needs its own.
  Path cache = LOCKSTEP_SIMULATED_FOLDER "/cache";

 private:
  static Words small_job(const std::string& name, const std::string& precision);
};

}  // namespace lockstep::test
