#include "lockstep/core/log.h"

#include <unistd.h>

#include <atomic>
#include <mutex>

#include "lockstep/core/outlet.h"

namespace lockstep::log {
namespace {

std::mutex log_mutex;
Outlet standard_output(STDOUT_FILENO);
Outlet standard_error(STDERR_FILENO);
std::atomic<bool> muted = false;

enum class Line : std::uint8_t { kPlain, kPassing, kUnmuted };

void write(Line kind, const std::string& line) {
  static bool last_was_passing = false;
  if (muted && kind != Line::kUnmuted) return;
  const std::lock_guard lock(log_mutex);
  const bool erases = std::exchange(last_was_passing, kind == Line::kPassing) && kind != Line::kUnmuted;
  standard_error.write((erases ? "\x1b[A\x1b[2K" : "") + line + "\n");
}

}  // namespace

void mute() { muted = true; }

void info_line(const std::string& line) { write(Line::kPlain, line); }

void passing_line(const std::string& line) { write(Line::kPassing, line); }

void warning_line(const std::string& line) { write(Line::kPlain, "warning: " + line); }

void unmuted_warning_line(const std::string& line) { write(Line::kUnmuted, "warning: " + line); }

void error_line(const std::string& line) { write(Line::kUnmuted, "error: " + line); }

int pass_on(int stream, std::string_view text) {
  const std::lock_guard lock(log_mutex);
  Outlet& outlet = stream == STDOUT_FILENO ? standard_output : standard_error;
  outlet.write(text);
  return outlet.error();
}

void flush(double patience_seconds) {
  const std::lock_guard lock(log_mutex);
  standard_output.flush(0);  // Standard output need not wait for a slow reader of standard error.
  standard_error.flush(patience_seconds);
  standard_output.flush(patience_seconds);
}

}  // namespace lockstep::log
