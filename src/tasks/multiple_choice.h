#pragma once

#include <vector>

#include "lockstep/data/dataset.h"
#include "lockstep/report/record.h"

namespace lockstep {

/// Scores questions from their choices' summed losses. The plain answer has the lowest sum, and the normalized answer
/// the lowest mean over its tokens. The loss is the mean over the right choices' tokens.
Record score_questions(const std::vector<ScoredQuestion>& questions, const std::vector<double>& sample_losses);

}  // namespace lockstep
