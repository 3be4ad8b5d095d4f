#pragma once

#include <deque>
#include <string>
#include <string_view>

namespace lockstep {

/// A terminal claims to have room for any write as long as it has room for a byte, and then blocks. This opens the one
/// behind `descriptor` again, for writes that never wait; the shell shares the first, so that must stay as it is.
/// Returns -1 for anything else.
int reopen_terminal(int descriptor);

/// A standard stream whose reader can neither hold the writer up nor end it. What the reader does not take is kept for
/// later, up to a limit, past which the oldest text is lost.
class Outlet {
 public:
  explicit Outlet(int descriptor) : descriptor_(descriptor), terminal_(reopen_terminal(descriptor)) {}

  void write(std::string_view text);
  /// Writes what has been kept, until the reader has taken nothing for so long.
  void flush(double patience_seconds);
  /// The errno of the last write that failed, or 0. Its text is lost.
  int error() const { return error_; }

 private:
  int descriptor_;
  int terminal_;  // Open until the process ends, as the stream itself is.
  std::deque<std::string> pieces_;
  std::size_t bytes_ = 0;
  int error_ = 0;
};

}  // namespace lockstep
