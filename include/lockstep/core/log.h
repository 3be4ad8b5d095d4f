#pragma once

#include <fmt/format.h>

#include <string>
#include <utility>

/// Lines for people, on standard error. Rank 0 alone speaks for the job.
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

template <class... Args>
void info(fmt::format_string<Args...> message, Args&&... args) {
  info_line(fmt::format(message, std::forward<Args>(args)...));
}

template <class... Args>
void warn(fmt::format_string<Args...> message, Args&&... args) {
  warning_line(fmt::format(message, std::forward<Args>(args)...));
}

}  // namespace lockstep::log
