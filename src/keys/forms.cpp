#include "lockstep/keys/forms.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace lockstep::form {
namespace {

/// Limits this large only catch typos, so descriptions omit them.
constexpr double kAsGoodAsNoLimit = 1e7;

Json of_type(const char* type, const std::string& title) { return {{"title", title}, {"type", type}}; }

}  // namespace

Json null() { return of_type("null", "`null`"); }

Json flag() { return of_type("boolean", "`true`, `false`"); }

Json text() { return of_type("string", "text"); }

Json path() { return of_type("string", "path"); }

Json path_or_paths() { return {{"title", "paths and lists of paths"}, {"anyOf", {path(), list(path())}}}; }

Json object() { return of_type("object", "object"); }

Json integer(IntegerRange range) {
  const std::string upper = static_cast<double>(range.max) < kAsGoodAsNoLimit ? fmt::format(" to {}", range.max) : "";
  Json schema = of_type("integer", fmt::format("whole number from {}{}", range.min, upper));
  schema["minimum"] = range.min;
  schema["maximum"] = range.max;
  return schema;
}

Json real(RealRange range) {
  const std::string upper =
      range.max < kAsGoodAsNoLimit ? fmt::format(" to {}{}", range.below_max ? "below " : "", range.max) : "";
  Json schema = of_type("number", fmt::format("number {} {}{}", range.above_min ? "above" : "from", range.min, upper));
  schema[range.above_min ? "exclusiveMinimum" : "minimum"] = range.min;
  schema[range.below_max ? "exclusiveMaximum" : "maximum"] = range.max;
  return schema;
}

Json words(const std::vector<std::string>& names) {
  return {{"title", fmt::format("`{}`", fmt::join(names, "`, `"))}, {"enum", names}};
}

Json list(const Json& item, std::optional<std::size_t> length) {
  const std::string count = length ? fmt::format(" of {}", *length) : "";
  Json schema = of_type("array", fmt::format("list{} ({})", count, item["title"].get<std::string>()));
  schema["items"] = item;
  if (length) schema["minItems"] = schema["maxItems"] = *length;
  return schema;
}

}  // namespace lockstep::form
