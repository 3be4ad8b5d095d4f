#pragma once

#include <map>
#include <string>
#include <string_view>

#include "lockstep/core/path.h"
#include "lockstep/keys/setting.h"

/// A config as untyped JSON.
namespace lockstep {

/// Refuses a file too large to be a config.
std::string read_config_file(const Path& file);

/// The offset in a document's text at which each dotted key's value begins.
struct Places {
  std::string_view text;
  std::map<std::string, std::size_t> offsets;
};

/// Parses JSON with comments. Refuses a repeated key, and deeper nesting or more keys than any config needs.
Json parse_document(const std::string& text, Places* places = nullptr);

/// Sets a key, creating its sections as needed. Removes its alternative, as train.epochs is for train.steps.
void apply(const Setting& setting, Json& document);

/// Formats a value for a message: on one line, and truncated.
std::string quote(const Json& value);

}  // namespace lockstep
