#pragma once

#include "lockstep/formats/file.h"
#include "text/parquet/rows.h"
#include "text/record_file.h"

namespace lockstep {

bool starts_as_parquet(std::string_view start);

/// The rows of a Parquet file. Refuses, naming it, a file that is damaged or lacks a column for one of the keys.
class ParquetRecords {
 public:
  /// `bytes` reads the file at `path`, and must be at its start.
  ParquetRecords(const std::filesystem::path& path, UnpackingReader& bytes, const std::vector<std::string>& keys);

  std::optional<FileRecord> next();
  int64_t bytes_read() const;
  /// The file's metadata under this key, or "".
  std::string metadata(const std::string& key) const { return rows_->metadata(key); }

 private:
  template <class Action>
  auto in_arrow(const Action& action) const;

  std::string name_;
  int64_t stored_bytes_ = 0;
  std::unique_ptr<parquet_module::Rows> rows_;
  int64_t rows_read_ = 0;
};

}  // namespace lockstep
