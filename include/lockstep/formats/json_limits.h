#pragma once

#include <string_view>

#include "lockstep/core/integer.h"

namespace lockstep {

/// A parsed document takes tens of bytes for each value, and copying or printing it takes stack for each level.
struct JsonLimits {
  int64_t depth;   ///< Of arrays and objects.
  int64_t values;  ///< An empty array or object counts as two.
  int64_t keys = values;
};

/// Refuses, with the cause alone, text that is past a limit. It takes one pass and no memory, and leaves the syntax to
/// the parser. A callback of nlohmann's parser would not do: it takes quadratic time over sibling objects.
void check_json_limits(std::string_view text, const JsonLimits& limits);

}  // namespace lockstep
