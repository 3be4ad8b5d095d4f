#include "text/pre_tokenizer.h"

namespace lockstep::text {
namespace {

constexpr std::size_t kMaxSteps = 16;

constexpr std::string_view kGpt2Pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

/// Whether `pattern` is GPT-2's, Llama 3's or Qwen's. None looks behind, or matches or looks across a word end.
bool is_usual_pattern(std::string_view pattern) {
  const auto with_numbers = [](std::string_view numbers) {
    return fmt::format("{}|{}|{}", R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+)", numbers,
                       R"( ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)");
  };
  return pattern == kGpt2Pattern || pattern == with_numbers(R"(\p{N}{1,3})") || pattern == with_numbers(R"(\p{N})");
}

}  // namespace

PreTokenizer::PreTokenizer(const Json& description) {
  const std::vector<const Json*> steps = steps_of(description, "pretokenizers");
  if (steps.size() > kMaxSteps) refuse_feature(fmt::format("more than {} pre-tokenizers", kMaxSteps));
  bool byte_level = false;
  for (const Json* step : steps) {
    const std::string type = type_of(*step);
    if (byte_level) refuse_feature(fmt::format("the pre-tokenizer {} after ByteLevel", type));
    if (type == "Split") {
      add_split(*step);
    } else if (type == "Digits") {
      steps_.emplace_back(flag(*step, "individual_digits") ? R"(\p{N})" : R"(\p{N}+)");
    } else if (type == "ByteLevel") {
      byte_level = true;
      add_prefix_space_ = flag(*step, "add_prefix_space", true);
      if (flag(*step, "use_regex", true)) byte_level_step_.emplace(kGpt2Pattern);
    } else {
      refuse_feature("the pre-tokenizer " + type);
    }
  }
  has_usual_pattern_ |= byte_level_step_.has_value();
}

void PreTokenizer::add_split(const Json& step) {
  const auto behavior = step.at("behavior").get<std::string>();
  if (behavior != "Isolated") refuse_feature("a Split with the behavior " + behavior);
  if (flag(step, "invert")) refuse_feature("a Split with invert");
  if (!step.at("pattern").contains("Regex")) refuse_feature("a Split on a String");
  const auto pattern = step.at("pattern").at("Regex").get<std::string>();
  steps_.emplace_back(pattern);
  has_split_step_ = true;
  (is_usual_pattern(pattern) ? has_usual_pattern_ : has_other_pattern_) = true;
}

void PreTokenizer::split_from(std::size_t step, std::string_view text, bool continues,
                              const Pattern::UsePart& use) const {
  if (step < steps_.size()) {
    steps_[step].split(
        text, [&](std::string_view part) { split_from(step + 1, part, continues && part.data() == text.data(), use); });
    return;
  }
  // Each part gets a prefix space. Text after a cut starts a new part only if a Split step would have split there.
  const bool starts_part = !continues || has_split_step_;
  std::string prefixed;
  if (add_prefix_space_ && starts_part && !text.starts_with(' ')) text = prefixed.append(" ").append(text);
  if (byte_level_step_) {
    byte_level_step_->split(text, use);
  } else {
    use(text);
  }
}

std::vector<std::size_t> word_ends(std::string_view text) {
  static const Pattern last_character(R"(\p{L}(?=[\s\p{P}])|\S(?= ))");
  std::vector<std::size_t> ends;
  last_character.for_each_match(
      text, [&](std::string_view match) { ends.push_back(match.data() + match.size() - text.data()); });
  return ends;
}

}  // namespace lockstep::text
