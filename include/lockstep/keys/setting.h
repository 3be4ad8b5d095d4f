#pragma once

#include <string>
#include <vector>

namespace lockstep {

/// A value for a dotted key, such as "train.steps". The value is JSON, or else a string.
struct Setting {
  std::string key;
  std::string value;
};

/// Splits "KEY=VALUE".
Setting parse_setting(const std::string& assignment);
/// A setting that is a string even where it looks like JSON.
Setting text_setting(const std::string& key, const std::string& text);
Setting texts_setting(const std::string& key, const std::vector<std::string>& texts);

}  // namespace lockstep
