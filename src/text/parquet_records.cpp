#include "text/parquet_records.h"

#include <dlfcn.h>

#include "lockstep/core/activity.h"
#include "lockstep/core/error.h"
#include "lockstep/core/modules.h"

namespace lockstep {
namespace {

/// The module is never unloaded.
auto load_parquet_module(const std::string& needed_for) {
  void* library = dlopen(find_module("liblockstep_parquet.so").c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = library != nullptr ? dlsym(library, "lockstep_open_parquet_3") : nullptr;
  if (entry == nullptr) {
    refuse("{} is Parquet, whose reader cannot be loaded: {}; run scripts/build where it can fetch Apache Arrow",
           needed_for, dlerror());
  }
  return reinterpret_cast<decltype(&lockstep_open_parquet_3)>(entry);
}

/// Parquet is read from its end, so a pipe or a compressed file is first copied to an unlinked temporary file.
File open_seekable(const std::filesystem::path& path, UnpackingReader& bytes) {
  if (std::error_code pipe; std::filesystem::is_regular_file(path, pipe)) {
    File file = File::open(path);
    if (file.read_text(0, 4) == "PAR1") return file;
  }
  File copy = File::anonymous();
  std::vector<std::byte> buffer(kMebibyte);
  while (const int64_t count = bytes.read(buffer)) copy.write(std::span(buffer).first(count));
  return copy;
}

}  // namespace

// Matches the magic number, and then the first Thrift field of a page header or of the footer.
bool starts_as_parquet(std::string_view start) { return start.starts_with("PAR1\x15"); }

template <class Action>
auto ParquetRecords::in_arrow(const Action& action) const {
  try {
    return action();
  } catch (const std::exception& error) {
    const std::string_view cause = error.what();
    refuse("{} is cut short or damaged ({:.300}); download or copy it again", name_, cause.substr(0, cause.find('\n')));
  }
}

ParquetRecords::ParquetRecords(const std::filesystem::path& path, UnpackingReader& bytes,
                               const std::vector<std::string>& keys)
    : name_(path.string()) {
  const auto open = load_parquet_module(name_);
  const File file = open_seekable(path, bytes);
  stored_bytes_ = file.is_at(path) ? file.size() : bytes.position();
  rows_.reset(in_arrow([&] { return open(file.through_descriptor().c_str()); }));
  nlohmann::json columns = nlohmann::json::object();
  for (const std::string& name : in_arrow([&] { return rows_->columns(); })) columns[name] = nullptr;
  std::vector<std::string> wanted;
  for (const std::string& key : keys) {
    wanted.push_back(columns.contains(key) ? key : key.substr(0, key.find('.')));
    if (!columns.contains(wanted.back())) refuse_missing_key(name_, key, list_keys(columns));
  }
  in_arrow([&] { rows_->select(keys.empty() ? rows_->columns() : wanted); });
}

std::optional<FileRecord> ParquetRecords::next() {
  activity::pulse();
  nlohmann::ordered_json row = in_arrow([&] { return rows_->next(); });
  if (row.is_null()) return {};
  return FileRecord{.fields = std::move(row), .unit = "row", .number = ++rows_read_};
}

int64_t ParquetRecords::bytes_read() const {
  return static_cast<int64_t>(static_cast<double>(stored_bytes_) * static_cast<double>(rows_read_) /
                              static_cast<double>(std::max({int64_t{1}, rows_read_, rows_->size()})));
}

}  // namespace lockstep
