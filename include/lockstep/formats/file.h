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

/// An open file. Every I/O error throws an Error that names the file: by refuse() when reading, by fail() when writing.
/// Standard streams can neither fsync nor tell why a write failed.
class File {
 public:
  static File open(const std::filesystem::path& path);
  static File create(const std::filesystem::path& path);
  static File append_to(const std::filesystem::path& path);
  /// Opens an existing file for writing, and keeps its content.
  static File overwrite(const std::filesystem::path& path);
  /// Creates an unlinked temporary file in TMPDIR, open for reading and writing.
  static File anonymous();

  File duplicate() const;
  File(File&& other) noexcept;
  File& operator=(File&&) = delete;
  ~File();

  const std::filesystem::path& path() const { return path_; }
  int descriptor() const { return descriptor_; }

  /// The size and modification time, which show whether a file has been written to.
  struct Stamp {
    int64_t bytes = 0;
    int64_t nanoseconds = 0;

    bool operator==(const Stamp&) const = default;
  };
  Stamp stamp() const;
  int64_t size() const { return stamp().bytes; }
  /// Whether `path` currently refers to this open file, by device and inode.
  bool is_at(const std::filesystem::path& path) const;
  /// The file's path under /proc/self/fd, which can be opened even if the file has been moved or deleted.
  std::filesystem::path through_descriptor() const;

  /// Fills all of `destination`.
  void read(int64_t offset, std::span<std::byte> destination) const;
  std::string read_text(int64_t offset, int64_t bytes) const;

  void write(std::span<const std::byte> source);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
  /// The next write goes to this offset.
  void seek(int64_t offset);
  /// Sets the size. New bytes are zero, and take no room on most disks.
  void resize(int64_t bytes);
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

/// Whether `path` exists. Also false if that cannot be checked.
bool is_present(const std::filesystem::path& path);

/// Refuses a missing file, and a folder or a pipe.
void require_plain_file(const std::filesystem::path& path);

/// Refuses a Git LFS pointer, which Git leaves in place of a large file that it has not fetched. `start` is the file's
/// first bytes.
void refuse_lfs_pointer(const std::filesystem::path& path, std::string_view start);

/// Refuses a dangling symbolic link, which would otherwise be reported as a missing file.
void refuse_broken_link(const std::filesystem::path& path);

/// Whether a file or folder of this name is hidden, or is system clutter such as __MACOSX or Thumbs.db.
bool is_hidden_name(std::string_view name);

/// Reads a whole file. Refuses one that is larger than `max_bytes`.
std::string read_small_file(const std::filesystem::path& path, int64_t max_bytes);

/// Calls fsync on a folder, which makes its directory entries durable.
void sync_folder(const std::filesystem::path& folder);

/// A name beside `target`, hidden and unique to this process, for something being written or deleted.
std::filesystem::path temporary_name(const std::filesystem::path& target);
/// Owns a temporary_name(). The destructor deletes any file or folder that is still at that path.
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
/// Deletes the temporary files that a killed process left in `folder`, for targets whose names begin with `start`.
void remove_temporaries(const std::filesystem::path& folder, const std::string& start = "");

/// Renames a file or folder, and syncs the parent folder to make that durable.
void commit_rename(const std::filesystem::path& from, const std::filesystem::path& to);

/// Replaces a file atomically: a reader sees the old content or the new, never a part.
void replace_file(const std::filesystem::path& path, std::string_view content);
void replace_file(const std::filesystem::path& path, const std::function<void(File&)>& write);

}  // namespace lockstep
