#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <stdexcept>
#include <string>
#include <utility>

namespace lockstep {

enum class ExitStatus : std::uint8_t { kDone = 0, kFailed = 1, kRefused = 2, kInterrupted = 75 };

/// An error whose message is written for the user: where it happened, what was expected and found, then how to fix it.
class Error : public std::runtime_error {
 public:
  Error(ExitStatus status, const std::string& message) : std::runtime_error(message), status_(status) {}

  ExitStatus status() const { return status_; }
  void put_in_front(const std::string& place) {
    std::runtime_error::operator=(std::runtime_error(place + ": " + what()));
  }

 private:
  ExitStatus status_;
};

/// Throws an Error for bad input: a wrong command line, config, data or checkpoint, or a job too large for memory.
template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> message, Args&&... args) {
  throw Error(ExitStatus::kRefused, fmt::format(message, std::forward<Args>(args)...));
}

/// Throws an Error for a failure at run time: of a device, a rank, the disk or the arithmetic.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) {
  throw Error(ExitStatus::kFailed, fmt::format(message, std::forward<Args>(args)...));
}

/// Strips the prefix, such as "[json.exception.type_error.302] ", from a message of the JSON library.
inline std::string without_library_code(const std::string& message) {
  return message.starts_with("[json.exception.") ? message.substr(message.find("] ") + 2) : message;
}

/// Runs `action`. An Error that it throws gets `place` in front of its message, and keeps its type.
template <class Action>
auto at_place(const std::string& place, Action&& action) {
  try {
    return action();
  } catch (Error& error) {
    error.put_in_front(place);
    throw;
  }
}

}  // namespace lockstep
