#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <thread>

namespace lockstep {

/// Keeps a second job out of a run folder. `flock` does that on one host, and is released however its holder ends. Some
/// filesystems lack it or limit it to one host, so the holder also rewrites the lock file every second as a heartbeat.
/// A job that finds another job's name in the file checks whether the file still changes.
class RunLock {
 public:
  /// Refuses a folder that a live job holds. Null, with errno set, for a folder that is missing or read-only.
  static std::unique_ptr<RunLock> take(const std::filesystem::path& folder, const std::string& host);

  /// The lock file's content, which changes every second while a job holds the folder, and is empty after a clean exit.
  static std::string heartbeat(const std::filesystem::path& folder);

  ~RunLock();
  RunLock(const RunLock&) = delete;
  RunLock& operator=(const RunLock&) = delete;

  /// Fails if another job has taken the folder, because this one was frozen for long enough to seem dead.
  void check_still_held() const;

 private:
  RunLock(std::filesystem::path path, int descriptor) : path_(std::move(path)), descriptor_(descriptor) {}

  bool is_held() const;
  bool sign(std::uint64_t beat) const;

  std::filesystem::path path_;
  int descriptor_;
  std::string owner_;  // Empty until the lock is ours.
  std::jthread beating_;
};

}  // namespace lockstep
