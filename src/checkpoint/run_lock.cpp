#include "lockstep/checkpoint/run_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <condition_variable>
#include <cstring>
#include <fstream>
#include <mutex>

#include "lockstep/core/activity.h"
#include "lockstep/core/error.h"
#include "lockstep/core/log.h"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::seconds kBeat{1};
constexpr int kBeatsToWatch = 8;
constexpr const char* kLockFile = ".lock";

/// Reads the lock file's line: "process 123 on node2", a semicolon and a count. The file is reopened each time, or NFS
/// would answer from its cache.
std::string read_signature(const fs::path& path) {
  std::string line;
  std::getline(std::ifstream(path), line);
  return line;
}

std::string owner_in(const std::string& signature) { return signature.substr(0, signature.find(';')); }

bool keeps_changing(const fs::path& path, const std::string& signature) {
  log::info("{} has left a lock on the run folder; checking whether it still runs", owner_in(signature));
  for (int beat = 0; beat < kBeatsToWatch; ++beat) {
    std::this_thread::sleep_for(kBeat);
    activity::pulse();
    if (read_signature(path) != signature) return true;
  }
  return false;
}

}  // namespace

std::unique_ptr<RunLock> RunLock::take(const fs::path& folder, const std::string& host) {
  const fs::path path = folder / kLockFile;
  const int descriptor = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  if (descriptor < 0) return nullptr;
  std::unique_ptr<RunLock> lock(new RunLock(path, descriptor));

  const bool locked = flock(descriptor, LOCK_EX | LOCK_NB) == 0;
  const bool contested = !locked && errno == EWOULDBLOCK;
  const std::string signature = read_signature(path);
  const bool known_dead = signature.empty() || (locked && owner_in(signature).ends_with(" on " + host));
  if (contested || (!known_dead && keeps_changing(path, signature))) {
    refuse("{} is in use by another job ({}); end that one, or choose another folder with --output", folder.string(),
           signature.empty() ? "just starting" : owner_in(signature));
  }
  // Retry if the previous job has just ended and deleted the file that this job opened.
  if (struct stat status{}; fstat(descriptor, &status) != 0 || status.st_nlink == 0) return take(folder, host);

  lock->owner_ = fmt::format("process {} on {}", getpid(), host);
  if (!lock->sign(0))
    refuse("cannot write {}: {}; make room, or choose another folder with --output", path.string(),
           std::strerror(errno));
  lock->beating_ = std::jthread([self = lock.get()](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock held(mutex);
    std::condition_variable_any sleeper;
    for (std::uint64_t beat = 1; !sleeper.wait_for(held, stop, kBeat, [&] { return stop.stop_requested(); }); ++beat) {
      // A failed write only makes this job look dead to other hosts, and the next save will report the cause.
      if (self->is_held()) self->sign(beat);
    }
  });
  return lock;
}

std::string RunLock::heartbeat(const fs::path& folder) { return read_signature(folder / kLockFile); }

RunLock::~RunLock() {
  beating_ = {};
  if (is_held()) unlink(path_.c_str());
  close(descriptor_);
}

void RunLock::check_still_held() const {
  if (const std::string owner = owner_in(read_signature(path_)); !owner.empty() && owner != owner_) {
    fail("another job ({}) has taken over {}; leave the folder to it", owner, path_.parent_path().string());
  }
}

bool RunLock::is_held() const { return !owner_.empty() && owner_in(read_signature(path_)) == owner_; }

bool RunLock::sign(std::uint64_t beat) const {
  const std::string line = fmt::format("{}; {}\n", owner_, beat);
  return pwrite(descriptor_, line.data(), line.size(), 0) >= 0 && (fdatasync(descriptor_) == 0 || errno == EINVAL);
}

}  // namespace lockstep
