#pragma once

#include "jinja/syntax.h"

namespace lockstep::jinja {

/// Fills in the tree's flags and each scope's hidden variables. After a refusal, `line` is where it happened.
void analyse(Tree& tree, int& line);

}  // namespace lockstep::jinja
