#pragma once

#include "text/record_file.h"

/// Files whose records are JSON objects: one a line, or the elements of one array.
namespace lockstep {

/// Whether the first thing in the text is a { or a [.
bool starts_with_bracket(std::string_view start);

/// Whether the first bytes of a file can be nothing else.
bool starts_with_json_records(std::string_view start);

/// The file must outlive the function.
NextRecord json_records(TextFile& file);

/// It takes what Python's json.dumps writes. Refuses, with the cause alone, anything else.
nlohmann::json parse_json_record(const std::string& record);

}  // namespace lockstep
