#pragma once

#include <map>
#include <optional>
#include <string>

#include "lockstep/core/path.h"
#include "lockstep/plan/step_work.h"

namespace lockstep {

/// For each op that has been timed on a card, its measured time over its estimated time.
using Calibration = std::map<std::string, double>;

/// Reads the calibration.json that gpu-check writes, and refuses one from another model of card.
Calibration read_calibration(const Path& path, const Target& target);

/// Each op's estimated seconds, with no calibration.
Record estimates_by_op(const Work& work);

/// The time of a step's kernels, one after another. It counts no wait for data or for other ranks. Empty if the target
/// does not know its rates.
std::optional<double> estimate_seconds(const Work& work, const Calibration& calibration);

}  // namespace lockstep
