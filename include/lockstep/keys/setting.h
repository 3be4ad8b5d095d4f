#pragma once

#include <nlohmann/json.hpp>

#include <string>

namespace lockstep {

using Json = nlohmann::ordered_json;

/// A value for a dotted key, such as "train.steps".
struct Setting {
  std::string key;
  Json value;
};

/// Splits "KEY=VALUE". The value is read as JSON if it is valid JSON, and is a string otherwise.
Setting parse_setting(const std::string& assignment);

}  // namespace lockstep
