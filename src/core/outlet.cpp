#include "lockstep/core/outlet.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <climits>

#include "lockstep/core/integer.h"

namespace lockstep {

int reopen_terminal(int descriptor) {
  if (isatty(descriptor) == 0) return -1;
  const int again =
      open(("/proc/self/fd/" + std::to_string(descriptor)).c_str(), O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
  if (again < 0 || again > STDERR_FILENO) return again;
  // open() returned the number of a closed standard stream, so move the descriptor above those.
  const int moved = fcntl(again, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  close(again);
  return moved;
}

void Outlet::write(std::string_view text) {
  constexpr std::size_t kMostKept = 4 * kMebibyte;
  // A pipe that poll() reports writable accepts PIPE_BUF bytes without blocking.
  for (std::size_t first = 0; first < text.size(); first += PIPE_BUF)
    pieces_.emplace_back(text.substr(first, PIPE_BUF));
  bytes_ += text.size();
  flush(0);
  for (; bytes_ > kMostKept; pieces_.pop_front()) bytes_ -= pieces_.front().size();
}

void Outlet::flush(double patience_seconds) {
  pollfd stream{.fd = terminal_ >= 0 ? terminal_ : descriptor_, .events = POLLOUT};
  while (!pieces_.empty() && poll(&stream, 1, static_cast<int>(1000 * patience_seconds)) > 0) {
    std::string& piece = pieces_.front();
    const ssize_t written = ::write(stream.fd, piece.data(), piece.size());
    if (written < 0 && (errno == EINTR || errno == EAGAIN)) return;
    if (written < 0) error_ = errno;
    const std::size_t done = written < 0 ? piece.size() : written;
    bytes_ -= done;
    if (piece.erase(0, done).empty()) pieces_.pop_front();
  }
}

}  // namespace lockstep
