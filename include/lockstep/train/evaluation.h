#pragma once

#include "lockstep/train/replica.h"
#include "lockstep/train/session.h"

namespace lockstep {

/// Collective. What Replica::evaluate() gives, and BLEU where the plan has programs to translate with.
std::optional<Record> evaluate_model(
    const Machine& machine, const Task& task, Replica& replica,
    const std::function<bool()>& must_stop = [] { return false; });

}  // namespace lockstep
