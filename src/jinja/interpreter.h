#pragma once

#include "jinja/syntax.h"
#include "jinja/value.h"
#include "lockstep/jinja/template.h"

namespace lockstep::jinja {

/// Runs under the thread's Budget. `variables` is a dictionary. After a refusal, `line` is where it happened.
Rendered interpret(const Tree& tree, const Value& variables, const std::tm& now, int& line);

}  // namespace lockstep::jinja
