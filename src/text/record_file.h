#pragma once

#include <nlohmann/json.hpp>

#include "lockstep/text/text_file.h"

/// The one way in for files of records: JSON Lines, a JSON array, CSV, TSV and Parquet, compressed or not.
namespace lockstep {

/// One line, element or row.
struct FileRecord {
  std::string json;       ///< As it is written, so that another thread can parse it.
  nlohmann::json fields;  ///< Or already parsed: the wanted columns of a table.
  const char* unit = "";
  int64_t number = 0;  ///< Of that unit, from 1.

  std::size_t bytes() const;
  /// Refuses, with the cause alone, a record that is no object. Call it once.
  nlohmann::json take_fields();
};

/// Gives the next record, or nothing at the end.
using NextRecord = std::function<std::optional<FileRecord>()>;

/// A file that holds records, or else plain text. Its content tells which, and its name where the content cannot.
class RecordFile {
 public:
  enum class Expected : std::uint8_t {
    kAny,
    kAnyButBareTsv,  ///< A .tsv whose first line lacks the keys has no header, and counts as plain.
    kRecords,
    kPlain,
  };

  /// `keys` are the fields that are wanted. Refuses, by name, a table that lacks one.
  RecordFile(const std::filesystem::path& path, const std::vector<std::string>& keys, Expected expected);
  RecordFile(const RecordFile&) = delete;
  RecordFile& operator=(const RecordFile&) = delete;

  /// Null if it holds records.
  TextFile* plain() { return next_ ? nullptr : &*text_; }
  std::optional<FileRecord> next() { return next_(); }

  /// Of the file as it is stored.
  int64_t bytes_read() const { return bytes_read_(); }

 private:
  std::optional<TextFile> text_;
  NextRecord next_;
  std::function<int64_t()> bytes_read_;
};

/// Whether the name is that of a file of records, before any suffix of a compression.
bool has_name_of_records(const std::filesystem::path& file);

/// The text under `key`, in which a dot leads into an object: "translation.de". Empty if the record lacks the key, and
/// "" for null. Refuses, with the cause alone, any other value.
std::optional<std::string> take_text(nlohmann::json& fields, const std::string& key);

/// For a message: "id", "title". Those of an inner object have a dot.
std::string list_keys(const nlohmann::json& fields);

[[noreturn]] void refuse_missing_key(const std::string& file, const std::string& key, const std::string& keys_it_has);

}  // namespace lockstep
