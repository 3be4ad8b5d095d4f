#pragma once

#include <string_view>

#include "lockstep/core/integer.h"

namespace lockstep {

/// Limits on a JSON document. Parsing takes tens of bytes per value, and copying or printing takes stack per level.
struct JsonLimits {
  int64_t depth;   ///< The nesting depth of arrays and objects.
  int64_t values;  ///< An empty array or object counts as two.
  int64_t keys = values;
};

/// Refuses JSON text that exceeds a limit; the message has no file name. Takes one pass and no memory, and leaves
/// syntax errors to the parser. A callback of nlohmann's parser would take quadratic time over sibling objects.
void check_json_limits(std::string_view text, const JsonLimits& limits);

}  // namespace lockstep
