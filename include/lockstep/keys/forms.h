#pragma once

#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/core/integer.h"
#include "lockstep/keys/document.h"

namespace lockstep {

struct IntegerRange {
  int64_t min = 1;
  int64_t max = std::numeric_limits<std::int32_t>::max();
};

struct RealRange {
  double min = 0;
  double max = 1e9;
  bool above_min = false;  ///< Whether `min` itself is excluded.
  bool below_max = false;
};

constexpr RealRange kFraction{.max = 1, .below_max = true};
constexpr RealRange kPositive{.above_min = true};

/// The forms that a key's value may take. Each is a JSON Schema, whose title describes the form in words.
namespace form {

Json null();
Json flag();
Json text();
Json path();
Json path_or_paths();
Json object();
Json integer(IntegerRange range);
Json real(RealRange range);
Json words(const std::vector<std::string>& names);
Json list(const Json& item, std::optional<std::size_t> length = {});

}  // namespace form
}  // namespace lockstep
