#pragma once

#include "lockstep/checkpoint/checkpoint.h"
#include "lockstep/replica/machine.h"
#include "lockstep/replica/replica.h"

namespace lockstep {

struct Evaluation {
  std::vector<Record> metrics;      ///< By evaluation set.
  std::vector<ClassTally> tallies;  ///< By evaluation set, for a classifier that has one phase; else empty.
};

/// Collective. The task's metrics for each evaluation set, over the phases up to `phase`, and BLEU where the plan has
/// programs to translate with. `history` is cut to the earlier phases, and the task may add a row. See
/// Replica::evaluate() for `must_stop`.
std::optional<Evaluation> evaluate_model(
    const Machine& machine, const Task& task, Replica& replica, int64_t phase, History& history,
    const std::function<bool()>& must_stop = [] { return false; });

/// The names of the numbers that evaluate_model() gives for a set.
std::vector<std::string> metric_names_of(const Task& task, const JobPlan& plan, const EvaluationSet& set);

/// Warns of each set in which a class is never predicted.
void warn_of_unpredicted_classes(const Task& task, const std::vector<ClassTally>& tallies);

/// An `eval` record.
Record evaluation_record(int64_t step, const EvaluationSet& set, const Record& metrics);

/// The checkpoint's history, or an empty one if `config` has different phases.
History history_for(const Config& config, const Manifest& manifest);

/// Whether the loss is finite. Perplexity is not checked, since it overflows for a large but finite loss.
bool has_finite_loss(const Record& metrics);

}  // namespace lockstep
