#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lockstep/core/path.h"
#include "lockstep/keys/setting.h"

/// The groups of options that several commands have. commands/declare.h declares them to the parser.
namespace lockstep::cli {

/// The options of the commands that run a model.
struct ComputeOptions {
  /// --set and --precision as changes to a config.
  std::vector<Setting> settings() const;

  std::vector<std::string> assignments;
  std::string device = "auto";
  std::optional<std::string> precision;
  std::optional<int> threads;
};

/// The options of the commands that write text.
struct GeneratingOptions {
  std::optional<int64_t> max_tokens;
  std::optional<double> temperature;
  int64_t top_k = 0;
  double top_p = 1;
  int64_t seed = 0;
  bool json = false;
  std::optional<std::string> tokenizer;
};

/// The options of the commands that can start their own ranks.
struct LaunchOptions {
  /// The options as they would be typed again, each after a space.
  std::string text() const;

  std::optional<int> ranks;
  std::string hosts;
  std::string hostfile;
};

struct ProfileOptions {
  Path trace_path(const Path& usual_folder) const { return trace.value_or(usual_folder / "trace.json"); }

  bool is_on = false;
  std::optional<std::string> trace;
};

std::vector<Setting> parse_settings(const std::vector<std::string>& assignments);

}  // namespace lockstep::cli
