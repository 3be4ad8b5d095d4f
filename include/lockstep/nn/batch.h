#pragma once

#include <string>

#include "lockstep/graph/scope.h"

/// The tensors through which a micro-batch reaches a graph.
namespace lockstep::nn {

inline std::string batch_field_name(const std::string& field) { return "batch." + field; }
inline const std::string kBatchRealRows = "batch.real_rows";
inline const std::string kBatchPositions = "batch.positions";
inline const std::string kStepPosition = "step.position";

/// i32[1]: how many of the micro-batch's rows, from the first on, are not padding.
inline Value real_rows(const Scope& scope) { return scope.transfer(kBatchRealRows, i32({1})); }

/// i64[rows]: each row's position in the stream of samples.
inline Value stream_positions(const Scope& scope, int64_t rows) { return scope.transfer(kBatchPositions, i64({rows})); }

/// i64[1]: the position in the stream at which the step begins, and 0 outside training.
inline Value step_position(const Scope& scope) {
  return scope.transfer(scope.training() ? kStepPosition : "zero", i64({1}));
}

}  // namespace lockstep::nn
