#pragma once

#include <functional>

#include "cli/options.h"
#include "lockstep/replica/machine.h"
#include "lockstep/train/resume.h"

/// Setup that several commands share.
namespace lockstep::cli {

/// Collective. Rank 0 calls `read`, and all ranks get its config. The watchdog uses the config's timeout from then on.
Config share_config(const Cluster& cluster, const std::function<Config()>& read);

/// The run folder that a CONFIG argument names, either directly or through its config.json.
std::optional<Path> run_named_by(const Path& config);

/// Reads a CONFIG argument. A run folder, or the config.json in one, has that folder as its output_dir. `describe`
/// reads a pretrained model, and is not called for a run that goes on from a checkpoint.
Config read_config(const Path& config, std::vector<Setting> settings, const ResumeOptions& resume = {},
                   const std::function<Config(const Path&)>& describe = describe_pretrained);

/// The source whose data a path most likely holds, among those that suit this kind of model, if one is given. Null if
/// none is certain and no kind is given. Among those that are only possible, `preferred` wins.
const SourceType* source_type_of(const Path& path, std::optional<ModelKind> kind = {},
                                 const SourceType* preferred = nullptr);

/// Refuses an --output that is one of a model's files, or an existing file with another extension. The latter catches a
/// shell glob after --output, which would make the first input the output.
void require_replaceable(const Path& output, const char* extension);

/// Collective. Rank 0 prints `result` on standard output.
void print_on_root(const Cluster& cluster, const std::string& result);

}  // namespace lockstep::cli
