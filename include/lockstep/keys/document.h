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

/// Where each dotted key's value begins in a document's text.
struct Places {
  std::string_view text;
  std::map<std::string, std::size_t> offsets;
};

/// JSON with comments. Refuses a repeated key, and nesting or numbers of keys that no config needs.
Json parse_document(const std::string& text, Places* places = nullptr);

/// Sets the key, making its sections as needed, and removes a key that says the same thing in another way.
void apply(const Setting& setting, Json& document);

/// A value as it may stand in a message: on one line, and cut short.
std::string quote(const Json& value);

}  // namespace lockstep
