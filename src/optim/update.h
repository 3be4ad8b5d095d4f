#pragma once

#include <map>

#include "lockstep/optim/groups.h"
#include "lockstep/optim/optimizer.h"

/// What the whole and the sharded update share.
namespace lockstep {

/// A parameter, or a run of its elements.
struct Updated {
  Value weight;
  Value working;  ///< Optional.
  Value gradient;
  /// Declares and reads a state of the optimizer that has a number for each element.
  std::function<Value(const std::string& name)> slot;
};

/// One step's update under construction.
class StepUpdate {
 public:
  /// Adds the nodes that clip the gradients, or skip the step. `gradients` may be any tensor with their norm.
  StepUpdate(const Scope& scope, const OptimizerConfig& config, std::span<const State* const> parameters,
             Value gradients, const StepTotals& totals);

  const UpdateRule& rule_of(const State& parameter) const { return *rules_.at(parameter.name).rule; }
  void apply_rule(const State& parameter, const Updated& updated);

  /// ops::PrepareUpdate's.
  Value control() const { return control_; }
  /// What the rules have left for one rank to do.
  const std::vector<DividedWork>& divided_work() const { return divided_work_; }

 private:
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
};

/// Adds the nodes of the work, of which this rank computes only its share.
void add_divided_work(std::vector<DividedWork> work, const UpdateRanks& ranks);

}  // namespace lockstep
