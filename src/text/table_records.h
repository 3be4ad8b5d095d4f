#pragma once

#include "text/record_file.h"

/// CSV and TSV with a header, as spreadsheets, pandas and plain `print` write them.
namespace lockstep {

/// The comma, tab or semicolon by which the first line falls into columns that include all of `keys`. In a file that
/// may be prose, a space after one shows that it is.
std::optional<char> find_delimiter(std::string_view start, const std::vector<std::string>& keys, bool may_be_prose);

/// For a table in which that finds none: one that parts the first line at all, or else the usual one of its kind.
char likeliest_delimiter(std::string_view start, char usual);

/// Refuses, by name and row, a header without the keys, and a row that does not fit the header. The file must outlive
/// the function.
NextRecord table_records(TextFile& file, char delimiter, const std::vector<std::string>& keys);

}  // namespace lockstep
