#include "cluster/relay.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lockstep/core/log.h"
#include "lockstep/core/outlet.h"

namespace lockstep {

Relay::Relay(int stream, bool wanted) : stream_(stream), wanted_(wanted) {
  struct stat status {};
  if (!wanted || fstat(stream, &status) != 0 || !(S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode))) return;
  if (pipe2(pipe_.data(), O_CLOEXEC) == 0) fcntl(pipe_[0], F_SETFL, O_NONBLOCK);
}

Relay::~Relay() {
  pass_on();
  for (const int end : pipe_) {
    if (end >= 0) close(end);
  }
}

void Relay::take_over_the_stream() const {
  const int other = wanted_ && pipe_[1] < 0 ? reopen_terminal(stream_) : pipe_[1];
  if (other >= 0) dup2(other, stream_);
}

void Relay::pass_on() const {
  if (pipe_[0] < 0) return;
  std::array<char, 4096> buffer{};
  // Call log::pass_on() even with no new text, to flush its buffer to a reader that has caught up.
  for (ssize_t count = 1; count > 0;) {
    count = read(pipe_[0], buffer.data(), buffer.size());
    log::pass_on(stream_, {buffer.data(), count > 0 ? static_cast<std::size_t>(count) : 0});
  }
}

}  // namespace lockstep
