#pragma once

#include <vector>

#include "lockstep/data/dataset.h"

namespace lockstep {

/// Makes each choice of each question in the files a sample, whose labels are the choice's tokens. A question that is
/// too long for `context` loses its start. The tokens are added to `data`'s digest and memory.
EvaluationSet load_questions(const std::vector<Path>& files, const Tokenizer& tokenizer, int64_t context, Data& data);

}  // namespace lockstep
