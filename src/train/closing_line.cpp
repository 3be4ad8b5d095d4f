#include "train/closing_line.h"

#include "lockstep/core/units.h"

namespace lockstep {
namespace {

std::string command_to_use(const Config& config, const std::string& folder, bool has_tokenizer) {
  if (config.source_type->holds_conversations) return "chat " + folder;
  if (has_tokenizer && config.model->as<TextEncoder>() != nullptr) return fmt::format("predict {} FILE", folder);
  if (has_tokenizer) return fmt::format("generate {} --prompt TEXT", folder);
  if (config.model->as<ImageClassifier>() != nullptr) return fmt::format("predict {} IMAGE", folder);
  return "inspect " + folder;
}

}  // namespace

std::string where_and_what_next(const Config& config, const Path& run_folder, bool complete, bool has_tokenizer,
                                const std::string& launch_options) {
  const Path near = run_folder.lexically_proximate(std::filesystem::current_path());
  const Path folder = *near.begin() == ".." ? run_folder : near;
  const std::string word = shell_word(folder);
  return fmt::format("; the model and report.html are in {}\nnext: lockstep {}", folder.string(),
                     complete ? command_to_use(config, word, has_tokenizer) : "train " + word + launch_options);
}

}  // namespace lockstep
