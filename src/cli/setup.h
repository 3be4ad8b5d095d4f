#pragma once

#include <functional>

#include "cli/arguments.h"
#include "lockstep/train/resume.h"
#include "lockstep/train/session.h"

/// What the commands do alike before their own work.
namespace lockstep::cli {

/// --set, --precision and --output as changes to a config.
std::vector<Setting> settings_of(const Arguments& arguments);

/// Collective. Rank 0 alone calls `read`, and all get its config. The watchdog goes by it from then on.
Config share_config(const Cluster& cluster, const std::function<Config()>& read);

/// --resume, --fresh and --from.
ResumeOptions resume_options(const Arguments& arguments);

/// The command's CONFIG with its settings. A run folder, or the config.json in one, has that folder as its output_dir.
/// `describe` reads a pretrained model, and is not called for a run that goes on from a checkpoint.
Config read_config(const Arguments& arguments,
                   const std::function<std::string(const Path&)>& describe = describe_pretrained);

/// Collective. Likewise.
Config load_config(const Arguments& arguments, const Cluster& cluster);

/// Refuses an --output that is a file of a model's, or that exists with another extension: after a pattern, the shell
/// would hand it the first input.
void require_replaceable(const Path& output, const char* extension);

/// Collective. Rank 0 prints it on standard output.
void print_on_root(const Cluster& cluster, const std::string& result);

}  // namespace lockstep::cli
