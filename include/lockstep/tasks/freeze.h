#pragma once

#include <string>
#include <vector>

#include "lockstep/graph/state.h"

/// The globs of model.freeze and --dump. One matches a parameter by its name, or by that of a layer which holds it. The
/// last that matches decides, and one that starts with "!" thaws.
namespace lockstep {

bool is_chosen(const std::vector<std::string>& patterns, const std::string& name);

/// Refuses a pattern that matches none of the parameters, and patterns that leave nothing to train.
void check_freeze_patterns(const std::vector<std::string>& patterns, const StateTable& states);

}  // namespace lockstep
