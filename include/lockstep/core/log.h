#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>
#include <utility>

/// Lines for people, on standard error. Rank 0 alone speaks for the job. No call waits for the reader, or fails
/// for want of one: see Outlet.
namespace lockstep::log {

/// Silences info() and warn() in this process.
void mute();

void info_line(const std::string& line);
/// For a terminal: the next line but an error takes its place. It must fit the width.
void passing_line(const std::string& line);
void warning_line(const std::string& line);
/// Never muted: a rank that meets a fault alone has to say so itself.
void unmuted_warning_line(const std::string& line);
void error_line(const std::string& line);

/// Writes text as it is to STDOUT_FILENO or STDERR_FILENO, in the same manner. Returns Outlet::error().
int pass_on(int stream, std::string_view text);
/// Call it before the process ends. It gives up on a reader that takes nothing for so long.
void flush(double patience_seconds);

template <class... Args>
void info(fmt::format_string<Args...> message, Args&&... args) {
  info_line(fmt::format(message, std::forward<Args>(args)...));
}

template <class... Args>
void warn(fmt::format_string<Args...> message, Args&&... args) {
  warning_line(fmt::format(message, std::forward<Args>(args)...));
}

}  // namespace lockstep::log
