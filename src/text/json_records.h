#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "lockstep/core/integer.h"

/// Files whose documents are JSON objects: one a line, or the elements of one array.
namespace lockstep {

enum class RecordLayout : std::uint8_t { kNone, kLines, kArray };

/// Whether the name says JSON, before any suffix of a compression.
bool has_json_name(const std::filesystem::path& file);

/// By the first bytes of a file. One that is not `known` to hold records must show the `field` there.
RecordLayout layout_of(std::string_view start, const std::string& field, bool known);

/// A TextFile::Measure: up to the end of an array's next element, with the bracket or the comma before it.
std::size_t through_next_element(std::string_view text);

/// What a record has under the field.
struct RecordText {
  std::string text;
  bool has_field = true;
  std::string keys;  ///< Those that it has, if it lacks the field.
};

/// It takes what Python's json.dumps writes. Refuses, with the cause alone, a record that is no object, or whose field
/// is neither text nor null.
RecordText text_of_record(const std::string& record, const std::string& field);

}  // namespace lockstep
