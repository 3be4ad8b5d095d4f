#pragma once

#include "report/run_results.h"

namespace lockstep {

/// The table of runs, best first, with their results and the config keys in which they differ.
struct Comparison {
  struct Row {
    std::size_t run = 0;                ///< Its index among the runs that were given.
    std::vector<nlohmann::json> cells;  ///< Numbers, booleans and strings, or null where the run has no value.
  };

  Criterion criterion;
  std::vector<std::string> columns;
  std::vector<std::string> config_keys;  ///< Those of the columns that are keys of the config.
  std::vector<Row> rows;
};

Comparison compare_runs(const std::vector<RunOnRecord>& runs);

}  // namespace lockstep
