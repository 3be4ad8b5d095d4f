#pragma once

#include <nlohmann/json.hpp>

#include <functional>
#include <optional>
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

/// False too for a pipe, which is left unread, and for a file that cannot be read.
bool first_record_satisfies(const Path& file, const std::function<bool(const nlohmann::ordered_json&)>& condition);

/// The "features" with which Hugging Face's datasets describes a Parquet file's columns. Null for any other file.
nlohmann::json features_of(const Path& file);

/// A cell's whole number, however a table or JSON has written it.
std::optional<std::int64_t> whole_number_in(const std::string& cell);

}  // namespace lockstep
