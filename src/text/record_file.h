#pragma once

#include <nlohmann/json.hpp>

#include "lockstep/text/records.h"
#include "lockstep/text/text_file.h"

/// Reads all files of records: JSON Lines, a JSON array, CSV, TSV and Parquet, compressed or not.
namespace lockstep {

/// One record: a JSON line, an array element or a table row.
struct FileRecord {
  std::string json;               ///< A JSON record, unparsed so that another thread can parse it.
  nlohmann::ordered_json fields;  ///< The wanted columns of a table row, in place of `json`.
  const char* unit = "";
  int64_t number = 0;  ///< The line, element or row number, from 1.

  std::size_t bytes() const;
  /// Returns the parsed record, and refuses one that is not an object; the message has no file name. Call it once.
  nlohmann::json take_fields();
  /// The same with the keys in the file's order, for a record that has at most 10,000.
  nlohmann::ordered_json take_fields_in_order();
};

/// Gives the next record, or nothing at the end.
using NextRecord = std::function<std::optional<FileRecord>()>;

/// A file of records or of plain text. The format is detected from the content, or else from the file name.
class RecordFile {
 public:
  enum class Expected : std::uint8_t {
    kAny,
    kAnyButBareTsv,  ///< A .tsv whose first line lacks the keys has no header, and counts as plain.
    kRecords,
    kPlain,
  };

  /// `keys` are the wanted fields, and none stands for all. Refuses, naming the file, a table that lacks one of them.
  RecordFile(const std::filesystem::path& path, const std::vector<std::string>& keys, Expected expected);
  RecordFile(const RecordFile&) = delete;
  RecordFile& operator=(const RecordFile&) = delete;

  /// The file as plain text, or null if it holds records.
  TextFile* plain() { return next_ ? nullptr : &*text_; }
  std::optional<FileRecord> next() { return next_(); }

  /// The offset in the stored, compressed file.
  int64_t bytes_read() const { return bytes_read_(); }

 private:
  std::optional<TextFile> text_;
  NextRecord next_;
  std::function<int64_t()> bytes_read_;
};

/// Moves out the string under `key`, in which a dot selects a nested field: "translation.de". Returns nullopt if the
/// record lacks the key, and "" for null. Refuses a value of any other type; the message has no file name.
std::optional<std::string> take_text(nlohmann::json& fields, const std::string& key);

/// Lists a record's keys for an error message: "id", "title". Nested keys are joined with a dot.
std::string list_keys(const nlohmann::json& fields);

[[noreturn]] void refuse_missing_key(const std::string& file, const std::string& key, const std::string& keys_it_has);

}  // namespace lockstep
