#pragma once

#include <nlohmann/json.hpp>

#include "lockstep/config/config.h"
#include "lockstep/core/error.h"
#include "lockstep/formats/file.h"
#include "lockstep/formats/json_limits.h"

namespace lockstep::hub {

using Json = nlohmann::json;

/// Calls use(json). Whatever is wrong with the content is then refused by the file's name.
template <class Use>
auto with_json(const Path& file, const Use& use) {
  const std::string text = read_small_file(file, 16 * kMebibyte);
  return at_place(file.string(), [&] {
    try {
      check_json_limits(text, {.depth = 32, .values = 2'000'000});
      return use(Json::parse(text));
    } catch (const Json::exception& error) {
      refuse("{:.300}. It must be JSON in UTF-8, as transformers or timm writes it",
             without_library_code(error.what()));
    }
  });
}

/// As in Python, null stands for the default too.
inline Json value_of(const Json& object, const char* key, const Json& fallback) {
  return object.contains(key) && !object[key].is_null() ? object[key] : fallback;
}

/// For a key that may only have its default.
inline void require(const Json& object, const char* key, const Json& supported) {
  if (const Json given = value_of(object, key, supported); given != supported) {
    refuse("{} is {:.100}, and only {} is supported", key, given.dump(), supported.dump());
  }
}

}  // namespace lockstep::hub
