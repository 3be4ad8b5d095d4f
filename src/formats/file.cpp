#include "lockstep/formats/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <random>
#include <utility>

#include "lockstep/core/activity.h"
#include "lockstep/core/error.h"
#include "lockstep/core/units.h"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kTemporaryPrefix = ".lockstep-tmp-";
constexpr int64_t kMostUnsyncedBytes = 128 * kMebibyte;

}  // namespace

File File::open(const fs::path& path) { return {path, O_RDONLY}; }

File File::create(const fs::path& path) { return {path, O_WRONLY | O_CREAT | O_TRUNC}; }

File File::append_to(const fs::path& path) { return {path, O_WRONLY | O_CREAT | O_APPEND}; }

File File::overwrite(const fs::path& path) { return {path, O_WRONLY}; }

File File::anonymous() {
  std::error_code error;
  const fs::path folder = fs::temp_directory_path(error);
  if (error) refuse("there is no folder for temporary files: {}", error.message());
  const Temporary name(folder / "scratch");
  return {name.path(), O_RDWR | O_CREAT | O_EXCL};
}

File::File(fs::path path, int flags)
    : path_(std::move(path)), writing_(flags != O_RDONLY), descriptor_(::open(path_.c_str(), flags | O_CLOEXEC, 0666)) {
  if (descriptor_ >= 0) return;
  const int cause = errno;
  if (!writing_) refuse_broken_link(path_);
  errno = cause;
  report_errno();
}

File File::duplicate() const {
  File copy(path_, writing_, fcntl(descriptor_, F_DUPFD_CLOEXEC, 0));
  if (copy.descriptor_ < 0) report_errno();
  return copy;
}

File::File(File&& other) noexcept
    : path_(std::move(other.path_)), writing_(other.writing_), descriptor_(std::exchange(other.descriptor_, -1)) {}

File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

File::Stamp File::stamp() const {
  struct stat status {};
  if (fstat(descriptor_, &status) != 0) report_errno();
  return {status.st_size, status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec};
}

bool File::is_at(const fs::path& path) const {
  struct stat own {};
  struct stat there {};
  return fstat(descriptor_, &own) == 0 && stat(path.c_str(), &there) == 0 && own.st_dev == there.st_dev &&
         own.st_ino == there.st_ino;
}

fs::path File::through_descriptor() const { return fmt::format("/proc/self/fd/{}", descriptor_); }

void File::read(int64_t offset, std::span<std::byte> destination) const {
  while (!destination.empty()) {
    const ssize_t count = pread(descriptor_, destination.data(), destination.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) report_errno();
    if (count == 0) refuse("{} is cut short: it ends at byte {}", path_.string(), size());
    destination = destination.subspan(count);
    offset += count;
    activity::pulse();
  }
}

std::string File::read_text(int64_t offset, int64_t bytes) const {
  std::string text(bytes, '\0');
  read(offset, std::as_writable_bytes(std::span(text)));
  return text;
}

void File::write(std::span<const std::byte> source) {
  while (!source.empty()) {
    const ssize_t count = ::write(descriptor_, source.data(), source.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) report_errno();
    source = source.subspan(count);
    activity::pulse();
    // A single sync of a large file could be silent for minutes, and look like a hang.
    if ((unsynced_bytes_ += count) >= kMostUnsyncedBytes) sync();
  }
}

void File::seek(int64_t offset) {
  if (lseek(descriptor_, offset, SEEK_SET) != offset) report_errno();
}

void File::resize(int64_t bytes) {
  if (ftruncate(descriptor_, bytes) != 0) report_errno();
}

void File::sync() {
  const activity::Patience patience(activity::Patience::kForTheDisk);
  // EINVAL: some filesystems cannot sync a folder, and there is nothing better to do on them.
  if (fsync(descriptor_) != 0 && errno != EINVAL) report_errno();
  unsynced_bytes_ = 0;
}

void File::finish() {
  sync();
  const activity::Patience patience(activity::Patience::kForTheDisk);
  if (close(std::exchange(descriptor_, -1)) != 0) report_errno();
}

void File::report_errno() const {
  if (writing_) fail("cannot write {}: {}", path_.string(), std::strerror(errno));
  refuse("cannot read {}: {}", path_.string(), std::strerror(errno));
}

bool is_present(const fs::path& path) {
  std::error_code unreadable;
  return fs::exists(path, unreadable);
}

void refuse_lfs_pointer(const fs::path& path, std::string_view start) {
  if (!start.starts_with("version https://git-lfs.github.com/spec/")) return;
  refuse("{} is a Git LFS pointer, and not the file itself; run `git lfs pull` there", path.string());
}

void refuse_broken_link(const fs::path& path) {
  std::error_code is_no_link;
  const fs::path target = fs::read_symlink(path, is_no_link);
  if (std::error_code unreadable; is_no_link || fs::exists(path, unreadable) || unreadable) return;
  refuse("{} is a broken link to {}; mend it, or copy its folder again with `cp -rL`", path.string(), target.string());
}

void require_plain_file(const fs::path& path) {
  refuse_broken_link(path);
  if (std::error_code error; !fs::is_regular_file(path, error)) {
    refuse("cannot read {}: {}; check the path", path.string(), error ? error.message() : "it is not a plain file");
  }
}

bool is_hidden_name(std::string_view name) {
  static constexpr auto kLitter =
      std::to_array<std::string_view>({"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "System Volume Information",
                                       "lost+found", "Thumbs.db", "desktop.ini"});
  return name.starts_with('.') || std::ranges::count(kLitter, name) > 0;
}

std::string read_small_file(const fs::path& path, int64_t max_bytes) {
  const File file = File::open(path);
  const int64_t bytes = file.size();
  if (bytes > max_bytes) refuse("{} is larger than the limit of {}", path.string(), format_bytes(max_bytes));
  return file.read_text(0, bytes);
}

void sync_folder(const fs::path& folder) {
  try {
    File::open(folder).sync();
  } catch (const Error& error) {
    const std::string_view message = error.what();  // The message ends with ": " and the cause.
    fail("cannot sync the folder {}{}", folder.string(), message.substr(message.rfind(':')));
  }
}

fs::path temporary_name(const fs::path& target) {
  return target.parent_path() /
         fmt::format("{}{}-{:08x}", kTemporaryPrefix, target.filename().string(), std::random_device{}());
}

Temporary::~Temporary() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

void remove_temporaries(const fs::path& folder, const std::string& start) {
  std::error_code shown_when_written;
  for (const fs::path& entry : fs::directory_iterator(folder, shown_when_written)) {
    if (entry.filename().string().starts_with(std::string(kTemporaryPrefix) + start)) fs::remove_all(entry);
  }
}

void commit_rename(const fs::path& from, const fs::path& to) {
  std::error_code error;
  fs::rename(from, to, error);
  // On NFS a rename that reports failure may have happened.
  if (error && (fs::exists(from) || !fs::exists(to))) {
    fail("cannot rename {} to {}: {}", from.string(), to.string(), error.message());
  }
  sync_folder(to.parent_path());
}

void replace_file(const fs::path& path, std::string_view content) {
  replace_file(path, [&](File& file) { file.write(content); });
}

void replace_file(const fs::path& path, const std::function<void(File&)>& write) {
  const Temporary temporary(path);
  File file = File::create(temporary.path());
  write(file);
  file.finish();
  commit_rename(temporary.path(), fs::absolute(path));
}

}  // namespace lockstep
