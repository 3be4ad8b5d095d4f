#pragma once

#include <nlohmann/json.hpp>

#include <functional>
#include <string>

#include "lockstep/core/path.h"

namespace lockstep {

/// A record of a file that has not been parsed yet, so that any thread can do that.
struct PlacedRecord {
  std::string place;                              ///< Such as "line 7 of chat.jsonl".
  std::function<nlohmann::ordered_json()> parse;  ///< Call it once.
  std::size_t bytes = 0;
};

/// Whether the name has the extension of a record format, possibly followed by a compression suffix such as .gz.
bool has_name_of_records(const Path& file);

/// Calls `use` with each record of the file, with all its fields, until it returns false.
void read_records(const Path& file, const std::function<bool(PlacedRecord record)>& use);

}  // namespace lockstep
