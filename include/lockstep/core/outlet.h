#pragma once

#include <deque>
#include <string>
#include <string_view>

namespace lockstep {

/// A standard stream whose reader can neither hold the writer up nor end it. What the reader does not take is kept for
/// later, up to a limit, past which the oldest text is lost.
class Outlet {
 public:
  explicit Outlet(int descriptor) : descriptor_(descriptor) {}

  void write(std::string_view text);
  /// Writes what has been kept, until the reader has taken nothing for so long.
  void flush(double patience_seconds);
  /// The errno of the last write that failed, or 0. Its text is lost.
  int error() const { return error_; }

 private:
  int descriptor_;
  std::deque<std::string> pieces_;
  std::size_t bytes_ = 0;
  int error_ = 0;
};

}  // namespace lockstep
