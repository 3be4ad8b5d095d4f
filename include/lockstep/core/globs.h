#pragma once

#include <string>
#include <vector>

namespace lockstep {

/// Whether a glob matches a parameter's or a layer's name, or the name of a layer that holds it. A leading "!" is
/// ignored.
bool glob_matches(const std::string& glob, const std::string& name);

/// Whether a list of globs chooses a name. The last glob that matches decides, and one that starts with "!" excludes.
bool is_chosen(const std::vector<std::string>& globs, const std::string& name);

}  // namespace lockstep
