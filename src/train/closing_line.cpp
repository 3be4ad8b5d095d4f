#include "train/closing_line.h"

#include <fmt/format.h>

#include "lockstep/core/units.h"

namespace lockstep {
namespace {

std::string next_command(const Config& config, const Path& folder, bool complete) {
  if (!complete) return "train " + shell_word(folder);
  if (tokenizer_choice_of(config.data) != nullptr && !std::holds_alternative<TokenFilesConfig>(config.data)) {
    return fmt::format("generate {} --prompt TEXT", shell_word(folder));
  }
  if (config.model->as<ImageClassifier>() != nullptr) return fmt::format("predict {} IMAGE", shell_word(folder));
  return "inspect " + shell_word(folder);
}

}  // namespace

std::string where_and_what_next(const Config& config, const Path& run_folder, bool complete) {
  const Path near = run_folder.lexically_proximate(std::filesystem::current_path());
  const Path folder = *near.begin() == ".." ? run_folder : near;
  return fmt::format("; the model and report.html are in {}\nnext: lockstep {}", folder.string(),
                     next_command(config, folder, complete));
}

}  // namespace lockstep
