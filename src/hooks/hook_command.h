#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>

#include "hooks/environment.h"

namespace lockstep {

/// How often a hook's thread looks for work.
constexpr std::chrono::milliseconds kHookPoll{10};

/// The shell command of one hook.
struct HookCommand {
  /// Gives the next text for the command's input, which may be empty for now, and no text at the end.
  using Input = std::function<std::optional<std::string>()>;

  /// Runs the command until it ends, or kills it on `stop`. What it prints goes to the log, and a failure is a warning
  /// that includes `occasion`, such as " for step 10". Returns whether the command has ended with status 0.
  bool run(const Input& input, const std::stop_token& stop, const std::string& occasion = "") const;

  std::string option;  ///< Such as "--on-record".
  std::string text;
  const HookEnvironment& environment;
};

}  // namespace lockstep
