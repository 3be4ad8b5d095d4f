#include <fmt/ranges.h>

#include <algorithm>

#include "cli/commands/declare.h"
#include "cli/generator.h"
#include "cli/inference.h"
#include "cli/transcript.h"
#include "lockstep/core/log.h"
#include "lockstep/core/units.h"
#include "lockstep/decode/translation.h"
#include "lockstep/text/sentence_pairs.h"

namespace lockstep::cli {
namespace {

struct GenerateArguments {
  std::string model;
  ComputeOptions compute;
  std::optional<std::string> prompt;
  std::string input;
  std::string messages;
  GeneratingOptions generating;
  std::optional<int64_t> beams;
  double length_penalty = 1;
};

int64_t usual_new_tokens(const GenerateArguments& wanted) { return wanted.messages.empty() ? 100 : kUsualAnswerTokens; }

std::shared_ptr<const Tokenizer> plain_tokenizer(const SavedModel& model, const GeneratingOptions& options) {
  const TokenizerFiles files = require_tokenizer_files(options.tokenizer, model);
  return at_place(options.tokenizer.value_or(model.folder().string()), [&] {
    if (has_chat_template(files)) {
      log::info(
          "this is a chat model, and a plain prompt is only continued; for an answer, use `lockstep chat` or "
          "--messages");
    }
    return Tokenizer::make(files);
  });
}

/// How tokens are chosen: by sampling if there is one beam.
struct Strategy {
  Sampling sampling;
  BeamSearch search;
};

Strategy strategy_of(const GenerateArguments& wanted, bool translates) {
  const Sampling sampling = sampling_of(wanted.generating);
  const bool searches = translates && !wanted.generating.temperature && sampling.temperature == 0;
  const int64_t beams = wanted.beams.value_or(searches ? kTranslationSearch.beams : 1);
  if (beams > 1 && sampling.temperature > 0) {
    refuse("--beams searches for the likeliest text and does not sample; leave out --temperature, --top-k and --top-p");
  }
  return {sampling, {beams, wanted.length_penalty}};
}

/// A prompt's random numbers depend on its text, not on its position. Each repeat of a prompt gets new ones.
std::vector<Prompt> make_prompts(const std::vector<TextLine>& lines, const GenerateArguments& wanted,
                                 const TextModel& model) {
  std::vector<Prompt> prompts;
  std::map<std::string, int64_t> repeats;
  for (const TextLine& line : lines) {
    const std::vector<Token>& tokens = line.tokens;
    Prompt prompt =
        model.translates() ? translation_prompt(tokens, model.max_context) : Prompt{tokens, usual_new_tokens(wanted)};
    // The last new token is never fed back, so it needs no position in the context.
    const int64_t room = model.max_context - (model.translates() ? 0 : std::ssize(tokens) - 1);
    prompt.max_new_tokens = std::min(wanted.generating.max_tokens.value_or(prompt.max_new_tokens), room);
    const std::string name = wanted.messages.empty() ? line.text : fmt::to_string(fmt::join(tokens, " "));
    prompt.random = random_stream(wanted.generating.seed, fmt::format("{} {}", repeats[name]++, name));
    prompts.push_back(std::move(prompt));
  }
  return prompts;
}

class GenerateCommand final : public Command {
 public:
  explicit GenerateCommand(CLI::App& command) {
    add_options(command, arguments_.compute);
    add_model(command, arguments_.model);
    CLI::App* source = command.add_option_group("Text")->require_option(1);
    add_text(*source, "--prompt", arguments_.prompt, "The text to continue")->type_name("TEXT");
    source->add_option("--input", arguments_.input, "A prompt on each line")->type_name("FILE");
    source->add_option("--messages", arguments_.messages, "A file of records, whose conversations are answered")
        ->type_name("FILE");
    add_options(command, arguments_.generating);
    command.add_option("--beams", arguments_.beams, "Search with this many beams; by default 1, or 4 to translate")
        ->check(from_one_to(1024));
    command
        .add_option("--length-penalty", arguments_.length_penalty,
                    "A beam scores its log-probability over its length to this power")
        ->check(number_within(-10, 10))
        ->capture_default_str();
  }

  ExitStatus run(const Invocation& invocation) const override {
    const Cluster& cluster = invocation.cluster;
    const GenerateArguments& wanted = arguments_;
    const SavedModel model(arguments_.model, stated_base(arguments_.compute.settings()));
    require_one_rank("generate", cluster);
    const Config config = inference_config(arguments_.compute, model);
    const auto* language_model = config.model->as<TextModel>();
    if (language_model == nullptr) refuse("{} is a model of images; use `lockstep predict`", arguments_.model);
    if (config.model->as<TextEncoder>() != nullptr)
      refuse("{} reads text and writes none; use `lockstep predict` or `lockstep embed`", arguments_.model);
    const bool translates = language_model->translates();
    const Strategy strategy = strategy_of(wanted, translates);
    const GeneratingOptions& options = wanted.generating;
    const std::optional<ChatTemplate> chat =
        wanted.messages.empty() ? std::nullopt : std::optional(require_chat_template(model, options));
    const std::shared_ptr<const Tokenizer> tokenizer = chat ? chat->tokenizer() : plain_tokenizer(model, options);
    const std::vector<TextLine> lines =
        chat            ? encode_conversations(wanted.messages, *chat, *language_model)
        : wanted.prompt ? std::vector{encode_line(*wanted.prompt, "the prompt", *tokenizer, *language_model)}
                        : encode_lines({wanted.input}, *tokenizer, *language_model);
    const std::vector<Prompt> prompts = make_prompts(lines, wanted, *language_model);
    Generator generator(wanted.compute, cluster, model, config, prompts, strategy.search.beams);
    Decoder& decoder = generator.decoder();

    const Stopwatch stopwatch;
    const StopTokens stops = stop_tokens_for(model, options, *tokenizer, chat ? &*chat : nullptr);
    Transcript transcript(lines, *tokenizer, stops, options.json, translates);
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
            group[index].max_new_tokens < options.max_tokens.value_or(translates ? 0 : usual_new_tokens(wanted));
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
          .description = "Continue or translate prompts, or answer conversations",
          .declare = CommandType::make<GenerateCommand>,
          .computes = true};
}

}  // namespace lockstep::cli
