#pragma once

#include <nlohmann/json.hpp>

#include <string>
#include <vector>

/// What the program sees of liblockstep_parquet.so. Apache Arrow is large, so it is loaded only for a Parquet file.
namespace lockstep::parquet_module {

/// Each call throws a std::runtime_error with Arrow's message for a file that is damaged.
class Rows {
 public:
  virtual ~Rows() = default;

  virtual std::vector<std::string> columns() const = 0;
  /// Call it once, before next().
  virtual void select(const std::vector<std::string>& columns) = 0;
  /// An object with the selected columns, or null at the end.
  virtual nlohmann::json next() = 0;
  virtual std::int64_t size() const = 0;
};

}  // namespace lockstep::parquet_module

/// The caller owns the result. The number in the name goes up with each change to this file.
extern "C" lockstep::parquet_module::Rows* lockstep_open_parquet_1(const char* path);
