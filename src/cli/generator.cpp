#include "cli/generator.h"

#include "cli/text_input.h"
#include "lockstep/core/units.h"
#include "lockstep/plan/memory_fitting.h"

namespace lockstep::cli {
namespace {

/// Reading the weights once serves this many sequences at little more than the cost of one.
constexpr int64_t kUsualSequences = 16;

/// Plans decoding with as many prompts at once as fit in memory.
DecodingPlan plan_generating(const std::vector<Prompt>& prompts, int64_t beams, const Config& config,
                             const Machine& machine) {
  const auto& model = *config.model->as<TextModel>();
  DecodingOptions options{.precision = choose_precision(config, machine.backend, Purpose::kEvaluation),
                          .seed = config.train.seed};
  for (const Prompt& prompt : prompts) {
    const int64_t given = std::ssize(prompt.tokens) - 1;
    options.capacity = std::max(options.capacity, (model.translates() ? 0 : given) + prompt.max_new_tokens);
    if (model.translates()) options.source_capacity = std::max(options.source_capacity, given);
  }
  for (int64_t batch = std::clamp<int64_t>(kUsualSequences / beams, 1, std::ssize(prompts));; batch /= 2) {
    options.sequences = batch * beams;
    DecodingPlan plan = plan_decoding(model, machine.backend, options);
    const int64_t bytes = total_bytes(plan.itemize_memory(machine.backend));
    if (bytes <= machine.free_memory_bytes) return plan;
    if (batch > 1) continue;
    refuse("generating needs {} of memory, but {} is free; ask for fewer tokens or beams, or use a smaller model",
           format_bytes(bytes), format_bytes(machine.free_memory_bytes));
  }
}

}  // namespace

Sampling sampling_of(const GeneratingOptions& options) {
  const bool filters = options.top_k > 0 || options.top_p < 1;
  return {options.temperature.value_or(filters ? 1 : 0), options.top_k, options.top_p};
}

StopTokens stop_tokens_for(const SavedModel& model, const GeneratingOptions& options, const Tokenizer& tokenizer,
                           const ChatTemplate* chat) {
  StopTokens stops = stop_tokens_of(tokenizer);
  if (!options.tokenizer) stops.merge(model.source_metadata().stop_tokens());
  if (chat != nullptr && chat->end_of_turn()) stops.insert(*chat->end_of_turn());
  return stops;
}

ChatTemplate require_chat_template(const SavedModel& model, const GeneratingOptions& options) {
  const std::string folder = model.folder().string();
  if (model.config().model->as<TextDecoder>() == nullptr)
    refuse("{} is a {}, and only a language model can chat", folder, model.config().family->name);
  TokenizerFiles files = require_tokenizer_files(options.tokenizer, model);
  return at_place(options.tokenizer.value_or(folder), [&] {
    if (!has_chat_template(files)) {
      refuse(
          R"(it has no chat template, so it is no chat model; train it on data of the type "chat", or use `lockstep generate --prompt`)");
    }
    prepare_for_chat(files);
    return ChatTemplate(files);
  });
}

Generator::Generator(const ComputeOptions& compute, const Cluster& cluster, const SavedModel& model,
                     const Config& config, const std::vector<Prompt>& prompts, int64_t beams)
    : local_(compute, config, cluster), plan_(plan_generating(prompts, beams, config, local_.get())) {
  model.check(plan_.states, SavedModel::Head::kMustFit);
  local_.get().prove_kernels(plan_.graphs());
  local_.get().backend.prepare(plan_.graphs());
  decoder_.emplace(plan_, local_.get().backend, std::bind_front(&SavedModel::read, &model));
}

}  // namespace lockstep::cli
