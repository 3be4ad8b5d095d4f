#pragma once

#include <nlohmann/json.hpp>

#include "lockstep/core/error.h"
#include "lockstep/core/path.h"
#include "lockstep/formats/file.h"
#include "lockstep/formats/json_limits.h"
#include "lockstep/model/hub_form.h"

namespace lockstep::hub {

using Json = nlohmann::json;

/// Parses the file and calls use(json). Any error in the content is refused with the file's name.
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

}  // namespace lockstep::hub
