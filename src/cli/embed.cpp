#include "cli/inference.h"

namespace lockstep::cli {

ExitStatus run_embed(const Arguments& arguments, const Cluster& cluster) {
  const Path target = arguments.embeddings;
  // With a pattern after --output, the shell would hand it the first image.
  if (std::error_code unknown; std::filesystem::exists(target, unknown) && target.extension() != ".safetensors") {
    refuse("--output {} exists, and only a .safetensors file is overwritten; name another", target.string());
  }
  Inference inference(arguments, cluster, arguments.layer);
  const Shape shape = inference.shape().prepended(std::ssize(arguments.files));

  const Temporary temporary(target);
  std::error_code shown_by_the_next_call;
  std::filesystem::create_directories(target.parent_path(), shown_by_the_next_call);
  File file = File::create(temporary.path());
  file.write(safetensors_header({{arguments.layer, f32(shape)}}, {{"files", Record::list(arguments.files).text}}));
  // A missing row would shift the rest, so all files must be readable.
  refuse_unreadable(inference.run(
      [&](const std::string& /*file*/, std::span<const float> output) { file.write(std::as_bytes(output)); }));
  file.finish();
  commit_rename(temporary.path(), std::filesystem::absolute(target));
  print_result(
      Record{{"output", target.string()}, {"tensor", arguments.layer}, {"shape", Record::Json{to_string(shape)}}}
          .json());
  return ExitStatus::kDone;
}

}  // namespace lockstep::cli
