#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "lockstep/core/integer.h"

namespace lockstep {

/// An open file whose every failure is an Error that names it: a refusal if it is being read, else a failure.
/// Streams would not do: they can neither sync nor tell why a write failed.
class File {
 public:
  static File open(const std::filesystem::path& path);
  static File create(const std::filesystem::path& path);
  static File append_to(const std::filesystem::path& path);
  /// To write and read. It lies in the folder of TMPDIR, and has no name there.
  static File anonymous();

  File duplicate() const;
  File(File&& other) noexcept;
  File& operator=(File&&) = delete;
  ~File();

  const std::filesystem::path& path() const { return path_; }
  int descriptor() const { return descriptor_; }

  /// What changes when a file is written to.
  struct Stamp {
    int64_t bytes = 0;
    int64_t nanoseconds = 0;

    bool operator==(const Stamp&) const = default;
  };
  Stamp stamp() const;
  int64_t size() const { return stamp().bytes; }
  /// Whether the path leads to this very file now.
  bool is_at(const std::filesystem::path& path) const;
  /// A link to it, wherever it has been moved. It can be opened even if the file has been deleted.
  std::filesystem::path through_descriptor() const;

  /// Fills all of `destination`.
  void read(int64_t offset, std::span<std::byte> destination) const;
  std::string read_text(int64_t offset, int64_t bytes) const;

  void write(std::span<const std::byte> source);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
  /// The next write goes to the start.
  void rewind();
  void sync();
  /// Syncs and closes. A full disk or quota may first show here.
  void finish();

 private:
  File(std::filesystem::path path, int flags);
  File(std::filesystem::path path, bool writing, int descriptor)
      : path_(std::move(path)), writing_(writing), descriptor_(descriptor) {}
  [[noreturn]] void report_errno() const;

  std::filesystem::path path_;
  bool writing_;
  int descriptor_;
  int64_t unsynced_bytes_ = 0;
};

/// False also where that cannot be told.
bool is_present(const std::filesystem::path& path);

/// Refuses a missing file, and a folder or a pipe.
void require_plain_file(const std::filesystem::path& path);

/// Refuses the few lines that Git leaves in the place of a large file that it has not fetched. `start` is its first
/// bytes.
void refuse_lfs_pointer(const std::filesystem::path& path, std::string_view start);

/// Refuses a link that leads nowhere, which would otherwise pass for a file that is missing.
void refuse_broken_link(const std::filesystem::path& path);

/// Whether a file or folder of this name is hidden, or is what a system leaves in users' folders.
bool is_hidden_name(std::string_view name);

/// A whole file. Refuses one that is larger than `max_bytes`.
std::string read_small_file(const std::filesystem::path& path, int64_t max_bytes);

/// Makes the folder's list of names durable.
void sync_folder(const std::filesystem::path& folder);

/// A name beside `target`, hidden and unique to this process, for something being written or deleted.
std::filesystem::path temporary_name(const std::filesystem::path& target);
/// Such a name. Whatever still lies there at the end is deleted.
class Temporary {
 public:
  explicit Temporary(const std::filesystem::path& target) : path_(temporary_name(target)) {}
  ~Temporary();
  Temporary(const Temporary&) = delete;
  Temporary& operator=(const Temporary&) = delete;

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};
/// Deletes what a killed process left under such names, for the targets whose names have this start.
void remove_temporaries(const std::filesystem::path& folder, const std::string& start = "");

/// Renames durably.
void commit_rename(const std::filesystem::path& from, const std::filesystem::path& to);

/// A reader sees the old content or the new, never a part.
void replace_file(const std::filesystem::path& path, std::string_view content);
void replace_file(const std::filesystem::path& path, const std::function<void(File&)>& write);

}  // namespace lockstep
