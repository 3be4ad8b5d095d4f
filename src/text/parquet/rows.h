#pragma once

#include <nlohmann/json.hpp>

#include <string>
#include <vector>

/// The interface of liblockstep_parquet.so. Apache Arrow is large, so it is loaded only for a Parquet file.
namespace lockstep::parquet_module {

/// The rows of a Parquet file. For a damaged file, each call throws a std::runtime_error with Arrow's message.
class Rows {
 public:
  virtual ~Rows() = default;

  virtual std::vector<std::string> columns() const = 0;
  /// Chooses the columns to read. Call it once, before next().
  virtual void select(const std::vector<std::string>& columns) = 0;
  /// The next row as an object with the selected columns, or null at the end.
  virtual nlohmann::ordered_json next() = 0;
  virtual std::int64_t size() const = 0;
  /// The file's metadata under this key, or "".
  virtual std::string metadata(const std::string& key) const = 0;
};

}  // namespace lockstep::parquet_module

/// The caller owns the result. The number in the name is an ABI version: raise it when this interface changes.
extern "C" lockstep::parquet_module::Rows* lockstep_open_parquet_3(const char* path);
