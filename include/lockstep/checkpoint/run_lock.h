#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <thread>

namespace lockstep {

/// Keeps a second job out of a run folder. `flock` does that on one host, and is freed however its holder ends. Some
/// filesystems keep it to one host or lack it, so the holder also rewrites the file every second, and a job that finds
/// another's name there watches whether it still changes.
class RunLock {
 public:
  /// Refuses a folder that a live job holds. Null, with errno set, for a folder that is missing or read-only.
  static std::unique_ptr<RunLock> take(const std::filesystem::path& folder, const std::string& host);

  /// It changes every second while a job holds the folder, and is empty once that has left in good order.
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
