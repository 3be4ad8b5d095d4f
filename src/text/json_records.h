#pragma once

#include "text/record_file.h"

/// Files whose records are JSON objects: one a line, or the elements of one array.
namespace lockstep {

/// Whether the first character after white space is { or [.
bool starts_with_bracket(std::string_view start);

/// Whether the first bytes of a file can only be JSON Lines or a JSON array of objects.
bool starts_with_json_records(std::string_view start);

/// Returns a reader of the file's records. The file must outlive the reader.
NextRecord json_records(TextFile& file);

/// Parses one record, as Python's json.dumps writes it. Refuses anything else; the message has no file name.
nlohmann::json parse_json_record(const std::string& record);
nlohmann::ordered_json parse_json_in_order(const std::string& record);

}  // namespace lockstep
