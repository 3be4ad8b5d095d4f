#pragma once

#include <map>

#include "lockstep/optim/groups.h"
#include "lockstep/optim/optimizer.h"

namespace lockstep {

/// x in f32.
Value widened(const Scope& scope, Value x);

/// One step's update under construction.
class StepUpdate {
 public:
  /// Adds the nodes that clip the gradients, or skip the step.
  StepUpdate(const Scope& scope, const OptimizerConfig& config, std::span<const State* const> parameters,
             const StepTotals& totals);

  /// Declares the state of the parameter's rule, and adds the nodes that apply the rule.
  void update(const State& parameter);

  /// The update's kernels write working weights only in bf16. Call it after all rules have written their masters.
  void round_working_weights_to_f16() const;

  /// ops::PrepareUpdate's.
  Value control() const { return control_; }
  Value counters() const { return counters_; }
  /// What the rules have left for one rank to do.
  const std::vector<DividedWork>& divided_work() const { return divided_work_; }

 private:
  /// The sum of the parameter's gradient, laid out like the parameter.
  const State& gradient_of(const State& parameter) const;
  /// The step's rate for a parameter whose rate is `peak` at the schedule's peak.
  Value learning_rate_for(double peak);

  Scope scope_;
  ParameterRules rules_;
  double schedule_peak_;
  Value control_;
  Value counters_;
  std::map<double, Value> controls_;        // By clip norm.
  std::map<double, Value> learning_rates_;  // By peak.
  std::vector<DividedWork> divided_work_;
  std::vector<const State*> with_f16_copy_;
};

/// Adds the nodes of the work, of which this rank computes only its share.
void add_divided_work(std::vector<DividedWork> work, const UpdateRanks& ranks);

}  // namespace lockstep
