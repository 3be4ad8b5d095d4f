#pragma once

#include <deque>
#include <string>
#include <string_view>

namespace lockstep {

/// Opens the terminal behind `descriptor` again in non-blocking mode, or returns -1 if it is not a terminal. poll() is
/// not enough: a terminal is reported writable with room for one byte, and then blocks a longer write. The original
/// descriptor must stay blocking, because the shell shares it.
int reopen_terminal(int descriptor);

/// A standard stream that never blocks the writer, and survives the loss of its reader. Text that the reader has not
/// accepted is buffered up to a limit, past which the oldest text is dropped.
class Outlet {
 public:
  explicit Outlet(int descriptor) : descriptor_(descriptor), terminal_(reopen_terminal(descriptor)) {}

  void write(std::string_view text);
  /// Writes the buffered text. Gives up when the reader accepts nothing for `patience_seconds`.
  void flush(double patience_seconds);
  /// The errno of the last write that failed, or 0. The text of a failed write is dropped.
  int error() const { return error_; }

 private:
  int descriptor_;
  int terminal_;  // Open until the process ends, as the stream itself is.
  std::deque<std::string> pieces_;
  std::size_t bytes_ = 0;
  int error_ = 0;
};

}  // namespace lockstep
