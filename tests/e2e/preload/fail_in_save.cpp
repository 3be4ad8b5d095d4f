// Preloaded into a rank. Of its calls that change a checkpoint which is being written, number FAIL_CALL finds the disk
// full, or with FAIL_BY_KILL is never made.
#include <dlfcn.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <string>

namespace {

bool fails(const std::string& path) {
  static const char* const wanted = std::getenv("FAIL_CALL");
  static std::atomic<int> calls = 0;
  if (wanted == nullptr || path.find(".lockstep-tmp-step-") == std::string::npos || ++calls != std::stoi(wanted))
    return false;
  if (std::getenv("FAIL_BY_KILL") != nullptr) raise(SIGKILL);
  errno = ENOSPC;
  return true;
}

bool fails(int descriptor) {
  std::error_code ignored;
  return fails(std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(descriptor), ignored).string());
}

template <class Function>
Function* real(Function& /*ours*/, const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's names are reserved.
ssize_t write(int descriptor, const void* bytes, size_t count) {
  return fails(descriptor) ? -1 : real(write, __func__)(descriptor, bytes, count);
}

int fsync(int descriptor) { return fails(descriptor) ? -1 : real(fsync, __func__)(descriptor); }

int ftruncate(int descriptor, off_t bytes) noexcept {
  return fails(descriptor) ? -1 : real(ftruncate, __func__)(descriptor, bytes);
}

int rename(const char* from, const char* to) noexcept { return fails(from) ? -1 : real(rename, __func__)(from, to); }
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
