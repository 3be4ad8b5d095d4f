#include <algorithm>

#include "cli/commands/declare.h"
#include "cli/inference.h"
#include "cli/transcript.h"
#include "lockstep/core/log.h"
#include "lockstep/core/units.h"
#include "lockstep/decode/decoder.h"
#include "lockstep/decode/translation.h"
#include "lockstep/plan/memory_fitting.h"
#include "lockstep/replica/weights.h"
#include "lockstep/text/sentence_pairs.h"

namespace lockstep::cli {
namespace {

struct GenerateArguments {
  std::string model;
  ComputeOptions compute;
  std::optional<std::string> prompt;
  std::string input;
  std::optional<int64_t> max_tokens;
  std::optional<double> temperature;
  int64_t top_k = 0;
  double top_p = 1;
  std::optional<int64_t> beams;
  double length_penalty = 1;
  int64_t seed = 0;
  bool json = false;
  std::optional<std::string> tokenizer;
};

/// Reading the weights once serves this many sequences at little more than the cost of one.
constexpr int64_t kUsualSequences = 16;

constexpr int64_t kUsualNewTokens = 100;

/// How tokens are chosen: by sampling if there is one beam.
struct Strategy {
  Sampling sampling;
  BeamSearch search;
};

Strategy strategy_of(const GenerateArguments& wanted, bool translates) {
  const bool filters = wanted.top_k > 0 || wanted.top_p < 1;
  const Sampling sampling{wanted.temperature.value_or(filters ? 1 : 0), wanted.top_k, wanted.top_p};
  const int64_t beams =
      wanted.beams.value_or(translates && !wanted.temperature && !filters ? kTranslationSearch.beams : 1);
  if (beams > 1 && sampling.temperature > 0) {
    refuse("--beams searches for the likeliest text and does not sample; leave out --temperature, --top-k and --top-p");
  }
  return {sampling, {beams, wanted.length_penalty}};
}

/// A prompt's random numbers depend on its text, not on its position. Each repeat of a prompt gets new ones.
std::vector<Prompt> make_prompts(const std::vector<TextLine>& lines, const GenerateArguments& wanted,
                                 const TextModel& model) {
  std::vector<Prompt> prompts;
  std::map<std::string_view, int64_t> repeats;
  for (const auto& [text, tokens] : lines) {
    Prompt prompt =
        model.translates() ? translation_prompt(tokens, model.max_context) : Prompt{tokens, kUsualNewTokens};
    // The last new token is never fed back, so it needs no position in the context.
    const int64_t room = model.max_context - (model.translates() ? 0 : std::ssize(tokens) - 1);
    prompt.max_new_tokens = std::min(wanted.max_tokens.value_or(prompt.max_new_tokens), room);
    prompt.random = random_stream(wanted.seed, fmt::format("{} {}", repeats[text]++, text));
    prompts.push_back(std::move(prompt));
  }
  return prompts;
}

/// Plans decoding with as many prompts at once as fit in memory.
DecodingPlan plan_for(const std::vector<Prompt>& prompts, int64_t beams, const Config& config, const Machine& machine) {
  const auto& model = *config.model->as<TextModel>();
  DecodingOptions options{.precision = choose_precision(config.train, machine.backend), .seed = config.train.seed};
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
    refuse("generating needs {} of memory, but {} is free; lower --max-tokens or --beams, or use a smaller model",
           format_bytes(bytes), format_bytes(machine.free_memory_bytes));
  }
}

class GenerateCommand final : public Command {
 public:
  explicit GenerateCommand(CLI::App& command) {
    add_options(command, arguments_.compute);
    add_model(command, arguments_.model);
    CLI::App* source = command.add_option_group("Text")->require_option(1);
    add_text(*source, "--prompt", arguments_.prompt, "The text to continue")->type_name("TEXT");
    source->add_option("--input", arguments_.input, "A prompt on each line")->type_name("FILE");
    command
        .add_option("--max-tokens", arguments_.max_tokens,
                    "The most new tokens; by default 100, or what suits a translation")
        ->check(from_one_to(1'000'000'000));
    command
        .add_option("--temperature", arguments_.temperature,
                    "0 takes the likeliest token, as by default; with --top-k or --top-p the default is 1")
        ->check(number_within(0, 1000));
    command.add_option("--top-k", arguments_.top_k, "Sample among this many of the likeliest tokens")
        ->check(number_within(0, 1e9));
    command.add_option("--top-p", arguments_.top_p, "Sample among the fewest tokens that have this much probability")
        ->check(number_within(0, 1));
    command.add_option("--beams", arguments_.beams, "Search with this many beams; by default 1, or 4 to translate")
        ->check(from_one_to(1024));
    command
        .add_option("--length-penalty", arguments_.length_penalty,
                    "A beam scores its log-probability over its length to this power")
        ->check(number_within(-10, 10))
        ->capture_default_str();
    command.add_option("--seed", arguments_.seed, "For sampling")->capture_default_str();
    command.add_flag("--json", arguments_.json, "Print a line for each prompt, with the new text and tokens");
    add_tokenizer(command, arguments_.tokenizer);
  }

  ExitStatus run(const Invocation& invocation) const override {
    const Cluster& cluster = invocation.cluster;
    const GenerateArguments& wanted = arguments_;
    const SavedModel model(arguments_.model);
    const Config config = inference_config("generate", arguments_.compute, cluster, model);
    const auto* language_model = config.model->as<TextModel>();
    if (language_model == nullptr) refuse("{} is a model of images; use `lockstep predict`", arguments_.model);
    const bool translates = language_model->translates();
    const Strategy strategy = strategy_of(wanted, translates);
    const std::shared_ptr<const Tokenizer> tokenizer = require_tokenizer(arguments_.tokenizer, model);
    const std::vector<TextLine> lines =
        wanted.prompt ? std::vector{encode_line(*wanted.prompt, "the prompt", *tokenizer, *language_model)}
                      : encode_lines({wanted.input}, *tokenizer, *language_model);
    const std::vector<Prompt> prompts = make_prompts(lines, wanted, *language_model);

    const LocalMachine local(arguments_.compute, config, cluster);
    const DecodingPlan plan = plan_for(prompts, strategy.search.beams, config, local.get());
    model.check(plan.states, SavedModel::Head::kMustFit);
    local.get().prove_kernels(plan.graphs());
    local.get().backend.prepare(plan.graphs());
    Decoder decoder(plan, local.get().backend, std::bind_front(&SavedModel::read, &model));

    const Stopwatch stopwatch;
    StopTokens stops = stop_tokens_of(*tokenizer);
    if (!arguments_.tokenizer) stops.merge(model.source_metadata().stop_tokens());
    Transcript transcript(lines, *tokenizer, stops, arguments_.json, translates);
    int64_t new_tokens = 0;
    int64_t cut_short = 0;
    const int64_t batch = decoder.sequences() / strategy.search.beams;
    for (int64_t first = 0; first < std::ssize(prompts); first += batch) {
      const std::span group = std::span(prompts).subspan(first, std::min(batch, std::ssize(prompts) - first));
      const EmitTokens emit = [&](int64_t index, std::span<const Token> tokens, bool is_last) {
        if (translates && trimmed(lines[first + index].text).empty())
          tokens = {};  // A blank line translates to a blank line.
        transcript.add(first + index, tokens, is_last);
        new_tokens += std::ssize(tokens);
        const bool lacks_room =
            group[index].max_new_tokens < wanted.max_tokens.value_or(translates ? 0 : kUsualNewTokens);
        cut_short += is_last && lacks_room && !tokens.empty() && !stops.contains(tokens.back()) ? 1 : 0;
      };
      if (strategy.search.beams > 1) {
        search_continuations(decoder, group, stops, strategy.search, emit);
      } else {
        sample_continuations(decoder, group, stops, strategy.sampling, emit);
      }
    }

    if (cut_short > 0) {
      log::warn("{} stopped before --max-tokens, at the end of the model's context of {}", count_of(cut_short, "text"),
                count_of(language_model->max_context, "token"));
    }
    log::info("{} in {:.3f} s", count_of(new_tokens, "new token"), stopwatch.seconds());
    return ExitStatus::kDone;
  }

 private:
  GenerateArguments arguments_;
};

}  // namespace

CommandType generate_command() {
  return {.name = "generate",
          .description = "Continue or translate a prompt, or each line of a file",
          .declare = CommandType::make<GenerateCommand>,
          .computes = true};
}

}  // namespace lockstep::cli
