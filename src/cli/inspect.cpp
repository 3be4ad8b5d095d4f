#include "cli/setup.h"
#include "lockstep/core/units.h"
#include "lockstep/report/table.h"
#include "lockstep/train/saved_model.h"

namespace lockstep::cli {
namespace {

std::string facts_of(const Checkpoint& checkpoint) {
  const Manifest& manifest = checkpoint.manifest();
  std::string facts = fmt::format("the checksums are right\nstep {}, after {}, saved by {}\n", manifest.step,
                                  count_of(manifest.data_position, "sample"), count_of(manifest.ranks, "rank"));
  if (!manifest.platform.empty()) facts += fmt::format("on {}\n", manifest.platform);
  for (const auto& [metric, value] : manifest.metrics) facts += fmt::format("best {}: {}\n", metric, value);
  return facts;
}

}  // namespace

ExitStatus run_inspect(const Arguments& arguments, const Cluster& cluster) {
  cluster.on_root([&] {
    const SavedModel model(arguments.model);
    Table table{{"File", "Tensor", "Type", "Size"}};
    const auto list = [&](const char* file, const TensorTypes& tensors) {
      for (const auto& [name, type] : tensors)
        table.push_back({file, name, to_string(type), format_bytes(type.bytes())});
    };
    const Checkpoint* checkpoint = model.checkpoint();
    list("model", checkpoint != nullptr ? checkpoint->model().tensors() : model.hub_folder()->tensors());
    if (checkpoint != nullptr) list("optimizer", checkpoint->optimizer().tensors());
    print_result(
        fmt::format("{}: {}\n{}\n{}", model.folder().string(),
                    checkpoint != nullptr ? facts_of(*checkpoint) : "a Hugging Face folder, which has no checksums\n",
                    format_table(table, 3), model.config()));
  });
  return ExitStatus::kDone;
}

}  // namespace lockstep::cli
