#include "lockstep/core/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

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

}  // namespace

void mute() { logger().set_level(spdlog::level::err); }

void info_line(const std::string& line) { logger().info(line); }

void warning_line(const std::string& line) { logger().warn("warning: " + line); }

void error_line(const std::string& line) { logger().error("error: " + line); }

}  // namespace lockstep::log
