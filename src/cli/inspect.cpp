#include "cli/setup.h"
#include "cli/table.h"
#include "lockstep/core/units.h"
#include "lockstep/train/run_folder.h"

namespace lockstep::cli {

ExitStatus run_inspect(const Arguments& arguments, const Cluster& cluster) {
  cluster.on_root([&] {
    const Checkpoint checkpoint(find_model(arguments.model));
    const Manifest& manifest = checkpoint.manifest();
    Table tensors{{"File", "Tensor", "Type", "Size"}};
    const auto list = [&](const char* file, const SafetensorsReader& reader) {
      for (const auto& [name, type] : reader.tensors()) {
        tensors.push_back({file, name, to_string(type), format_bytes(type.bytes())});
      }
    };
    list("model", checkpoint.model());
    list("optimizer", checkpoint.optimizer());

    std::string facts =
        fmt::format("{}: the checksums are right\nstep {}, after {}, saved by {}\n", checkpoint.folder().string(),
                    manifest.step, count_of(manifest.data_position, "sample"), count_of(manifest.ranks, "rank"));
    if (!manifest.platform.empty()) facts += fmt::format("on {}\n", manifest.platform);
    for (const auto& [metric, value] : manifest.metrics) facts += fmt::format("best {}: {}\n", metric, value);
    print_result(fmt::format("{}\n{}\n{}", facts, format_table(tensors, 3), manifest.config));
  });
  return ExitStatus::kDone;
}

}  // namespace lockstep::cli
