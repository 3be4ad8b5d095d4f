#include "lockstep/formats/json_limits.h"

#include "lockstep/core/error.h"
#include "lockstep/core/units.h"

namespace lockstep {

void check_json_limits(std::string_view text, const JsonLimits& limits) {
  int64_t depth = 0;
  int64_t values = 1;
  int64_t keys = 0;
  bool quoted = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char symbol = text[at];
    if (symbol == '\\') ++at;
    if (symbol == '"') quoted = !quoted;
    if (quoted) continue;
    const bool opens = symbol == '[' || symbol == '{';
    if (symbol == ']' || symbol == '}') --depth;
    if (opens && ++depth > limits.depth) refuse("it is nested more than {} deep", limits.depth);
    if ((opens || symbol == ',') && ++values > limits.values) {
      refuse("it has more than {} values", format_count(limits.values));
    }
    if (symbol == ':' && ++keys > limits.keys) refuse("it has more than {} keys", format_count(limits.keys));
  }
}

}  // namespace lockstep
