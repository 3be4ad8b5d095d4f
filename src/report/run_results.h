#pragma once

#include <nlohmann/json.hpp>

#include <map>
#include <optional>

#include "lockstep/core/integer.h"
#include "lockstep/report/page.h"

namespace lockstep {

/// A metric to rank by.
struct Criterion {
  std::string name;  ///< As TensorBoard has it: "train/loss", "eval/loss" or "eval/SET/loss".
  bool highest = false;

  bool prefers(double value, double other) const { return highest ? value > other : value < other; }
  bool operator==(const Criterion&) const = default;
};

/// What a run's files say of its outcome. A file that is missing or torn says nothing.
struct RunResults {
  using Figures = std::map<std::string, double>;  ///< By the names of Criterion.

  explicit RunResults(const RunOnRecord& run);

  /// The earliest step with the best value. Empty if no evaluation has that metric.
  std::optional<int64_t> best_step_by(const Criterion& metric) const;

  std::string status;  ///< The summary's, or "unfinished".
  int64_t step = 0;
  nlohmann::json parameters;
  std::map<std::string, nlohmann::json> settings;  ///< By dotted key. Lists and null are JSON text.
  std::vector<std::string> sets;                   ///< "eval", or "eval/SET" for each set in the records' order.
  std::map<int64_t, Figures> evaluations;          ///< By step.
  std::optional<Criterion> criterion;              ///< That of checkpoint.best, once there is an evaluation.
  std::optional<int64_t> kept_step;                ///< The step of the best checkpoint.
  /// The evaluation of the model that the run folder stands for: its best checkpoint if it keeps one, else its last.
  std::optional<int64_t> eval_step;
  Figures figures;  ///< That evaluation, and the last training loss.
};

}  // namespace lockstep
