#include "lockstep/core/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <mutex>

namespace lockstep::log {
namespace {

spdlog::logger& logger() {
  static spdlog::logger instance = [] {
    spdlog::logger made("lockstep", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    made.set_pattern("%v");
    return made;
  }();
  return instance;
}

void write(spdlog::level::level_enum level, const std::string& line, bool passing = false) {
  static std::mutex mutex;
  static bool last_was_passing = false;
  const std::lock_guard lock(mutex);
  const bool erases = std::exchange(last_was_passing, passing) && level != spdlog::level::err;
  logger().log(level, (erases ? "\x1b[A\x1b[2K" : "") + line);
}

}  // namespace

void mute() { logger().set_level(spdlog::level::err); }

void info_line(const std::string& line) { write(spdlog::level::info, line); }

void passing_line(const std::string& line) { write(spdlog::level::info, line, /*passing=*/true); }

void warning_line(const std::string& line) { write(spdlog::level::warn, "warning: " + line); }

void unmuted_warning_line(const std::string& line) { write(spdlog::level::err, "warning: " + line); }

void error_line(const std::string& line) { write(spdlog::level::err, "error: " + line); }

}  // namespace lockstep::log
