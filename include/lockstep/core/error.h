#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <stdexcept>
#include <string>
#include <utility>

namespace lockstep {

enum class ExitStatus : std::uint8_t { kDone = 0, kFailed = 1, kRefused = 2, kInterrupted = 75 };

/// An error whose message is written for the user: the place, the expectation and the fact, then the remedy.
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

/// The command line, config, data or checkpoint is wrong, or the job does not fit.
template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> message, Args&&... args) {
  throw Error(ExitStatus::kRefused, fmt::format(message, std::forward<Args>(args)...));
}

/// Something broke while running: a device, a rank, the disk, the arithmetic.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) {
  throw Error(ExitStatus::kFailed, fmt::format(message, std::forward<Args>(args)...));
}

/// A message of the JSON library's without the "[json.exception.type_error.302] " that it begins with.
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
