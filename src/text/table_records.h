#pragma once

#include "text/record_file.h"

/// CSV and TSV with a header, as spreadsheets, pandas and plain `print` write them.
namespace lockstep {

/// Finds the comma, tab or semicolon that splits the first line into columns that include all of `keys`. With
/// `may_be_prose`, a delimiter followed by a space is taken as a sign of prose, and rejected.
std::optional<char> find_delimiter(std::string_view start, const std::vector<std::string>& keys, bool may_be_prose);

/// The fallback when find_delimiter() finds none. Returns `usual` if it is a tab or splits the first line, and
/// otherwise the delimiter that gives the most columns.
char likeliest_delimiter(std::string_view start, char usual);

/// Returns a reader of the table's rows. Refuses, naming the file and row, a header without the keys, and a row that
/// does not fit the header. The file must outlive the reader.
NextRecord table_records(TextFile& file, char delimiter, const std::vector<std::string>& keys);

}  // namespace lockstep
