#include <cmath>
#include <numeric>

#include "cli/commands/declare.h"
#include "cli/setup.h"
#include "lockstep/core/units.h"
#include "lockstep/report/table.h"
#include "lockstep/saved/saved_model.h"

namespace lockstep::cli {
namespace {

struct InspectArguments {
  std::string model;
};

std::string facts_of(const Checkpoint& checkpoint) {
  const Manifest& manifest = checkpoint.manifest();
  std::string facts = fmt::format("the checksums are right\nstep {}, after {}, saved by {}\n", manifest.step,
                                  count_of(manifest.data_position, "sample"), count_of(manifest.ranks, "rank"));
  if (!manifest.platform.empty()) facts += fmt::format("on {}\n", manifest.platform);
  if (manifest.shard_ranks > 1) {
    facts += fmt::format("with the {} sharded over {} ranks\n", manifest.shard_weights ? "weights" : "optimizer",
                         manifest.shard_ranks);
  }
  if (manifest.recompute) facts += "recomputing activations\n";
  for (const auto& [metric, value] : manifest.metrics) facts += fmt::format("best {}: {}\n", metric, value);
  return facts;
}

/// The mean and the standard deviation, as two table cells.
std::vector<std::string> moments_of(const std::vector<float>& values) {
  const auto count = static_cast<double>(values.size());
  const double mean = std::accumulate(values.begin(), values.end(), 0.0) / count;
  double squares = 0;
  for (const float value : values) squares += (value - mean) * (value - mean);
  return {fmt::format("{:.4g}", mean), fmt::format("{:.4g}", std::sqrt(squares / count))};
}

class InspectCommand final : public Command {
 public:
  explicit InspectCommand(CLI::App& command) { add_model(command, arguments_.model); }

  ExitStatus run(const Invocation& invocation) const override {
    const Cluster& cluster = invocation.cluster;
    cluster.on_root([&] {
      const SavedModel model(arguments_.model);
      Table table{{"File", "Tensor", "Type", "Size", "Mean", "Deviation"}};
      const auto list = [&](const char* file, const auto& source) {
        for (const auto& [name, type] : source.tensors()) {
          const bool holds_reals = is_floating(type.dtype) || type.dtype == DType::kF16;
          const auto moments = holds_reals ? moments_of(source.read_floats(name)) : std::vector<std::string>(2);
          table.push_back({file, name, to_string(type), format_bytes(type.bytes()), moments[0], moments[1]});
        }
      };
      const Checkpoint* checkpoint = model.checkpoint();
      if (checkpoint != nullptr) {
        list("model", checkpoint->model());
        list("optimizer", checkpoint->optimizer());
      } else {
        list("model", *model.hub_folder());
      }
      print_result(
          fmt::format("{}: {}\n{}\n{}", model.folder().string(),
                      checkpoint != nullptr ? facts_of(*checkpoint) : "a Hugging Face folder, which has no checksums\n",
                      format_table(table, 3), model.config().text()));
    });
    return ExitStatus::kDone;
  }

 private:
  InspectArguments arguments_;
};

}  // namespace

CommandType inspect_command() {
  return {.name = "inspect",
          .description = "Verify a checkpoint and list what it holds",
          .declare = CommandType::make<InspectCommand>};
}

}  // namespace lockstep::cli
