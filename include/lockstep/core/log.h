#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>
#include <utility>

/// Log lines for people, written to standard error. Ranks other than 0 are muted. No call blocks on a slow reader or
/// fails when the reader is gone: see Outlet.
namespace lockstep::log {

/// Silences info() and warn() in this process.
void mute();

void info_line(const std::string& line);
/// Writes a progress line to a terminal. The next line overwrites it, unless that is an error or an unmuted warning.
/// The line must fit the terminal's width.
void passing_line(const std::string& line);
void warning_line(const std::string& line);
/// These two ignore mute(), because a fault that only one rank sees must be reported by that rank.
void unmuted_warning_line(const std::string& line);
void error_line(const std::string& line);

/// Writes `text` unchanged to STDOUT_FILENO or STDERR_FILENO, without blocking. Returns Outlet::error().
int pass_on(int stream, std::string_view text);
/// Writes out buffered text before the process ends. Gives up on a reader that accepts nothing for `patience_seconds`.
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
