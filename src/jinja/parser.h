#pragma once

#include "jinja/syntax.h"

namespace lockstep::jinja {

/// After a refusal, `line` is where it happened.
Tree parse(std::string_view source, int& line);

}  // namespace lockstep::jinja
