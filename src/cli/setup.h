#pragma once

#include <functional>

#include "cli/arguments.h"
#include "lockstep/train/session.h"

/// What the commands do alike before their own work.
namespace lockstep::cli {

/// --set, --precision and --output as changes to a config.
std::vector<Setting> settings_of(const Arguments& arguments);

/// Collective. Rank 0 alone calls `read`, and all get its config. The watchdog goes by it from then on.
Config share_config(const Cluster& cluster, const std::function<Config()>& read);

/// Collective. The command's CONFIG with its settings.
Config load_config(const Arguments& arguments, const Cluster& cluster);

/// Refuses an --output that exists with another extension: after a pattern, the shell would hand it the first input.
void require_replaceable(const Path& output, const char* extension);

/// Collective. Rank 0 prints it on standard output.
void print_on_root(const Cluster& cluster, const std::string& result);

}  // namespace lockstep::cli
