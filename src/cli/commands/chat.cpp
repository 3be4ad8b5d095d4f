#include <unistd.h>

#include <iostream>

#include "cli/commands/declare.h"
#include "cli/generator.h"
#include "cli/inference.h"
#include "cli/transcript.h"
#include "lockstep/core/log.h"
#include "lockstep/core/units.h"
#include "lockstep/text/sentence_pairs.h"
#include "lockstep/text/text_file.h"

namespace lockstep::cli {
namespace {

struct ChatArguments {
  std::string model;
  ComputeOptions compute;
  GeneratingOptions generating;
  std::optional<std::string> system;
  int64_t context = 4096;
};

/// One sequence of a decoder, which computes only the tokens that follow what its cache already holds.
class CachedHistory final : public Continuer {
 public:
  explicit CachedHistory(Decoder& decoder) : decoder_(decoder) {}

  int64_t sequences() const override { return 1; }
  void begin(int64_t sequence, std::span<const Token> tokens) override {
    const int64_t kept = std::ranges::mismatch(cached_, tokens).in1 - cached_.begin();
    decoder_.continue_after(sequence, kept, tokens.subspan(kept));
    cached_.assign(tokens.begin(), tokens.end());
  }
  void fork(std::span<const int64_t> parents) override { decoder_.fork(parents); }
  void step(std::span<const Token> tokens) override {
    decoder_.step(tokens);
    cached_.push_back(tokens.front());
  }
  std::span<const float> logits(int64_t sequence) const override { return decoder_.logits(sequence); }

 private:
  Decoder& decoder_;
  std::vector<Token> cached_;
};

/// The user's next message that is not blank. Empty at the end of the input.
std::optional<std::string> read_turn() {
  for (std::string line;;) {
    if (isatty(STDIN_FILENO) == 1) log::pass_on(STDERR_FILENO, "> ");
    if (!std::getline(std::cin, line)) return {};
    if (line.starts_with("\xEF\xBB\xBF")) line.erase(0, 3);
    if (line.ends_with('\r')) line.pop_back();
    if (valid_utf8(line) != line || line.find('\0') != std::string::npos)
      refuse("standard input is not text in UTF-8; convert it with iconv");
    if (!trimmed(line).empty()) return line;
  }
}

/// Tokenizes the conversation, after dropping its oldest turns until a quarter of the context is free for the answer.
std::vector<Token> fit_history(Conversation& conversation, const ChatTemplate& chat, int64_t context) {
  nlohmann::ordered_json& messages = conversation.messages;
  const std::size_t oldest = messages[0]["role"] == "system" ? 1 : 0;
  std::vector<Token> tokens = chat.encode_prompt(conversation);
  while (std::ssize(tokens) > context - context / 4 && messages.size() > oldest + 2) {
    log::warn("the oldest turn is forgotten, to stay within the context of {}", count_of(context, "token"));
    for (int message = 0; message < 2; ++message) messages.erase(oldest);
    tokens = chat.encode_prompt(conversation);
  }
  if (std::ssize(tokens) > context) {
    refuse("the message has {} with its template, and the context is {}; shorten it, or raise --context",
           count_of(std::ssize(tokens), "token"), context);
  }
  return tokens;
}

class ChatCommand final : public Command {
 public:
  explicit ChatCommand(CLI::App& command) {
    add_options(command, arguments_.compute);
    add_model(command, arguments_.model);
    add_text(command, "--system", arguments_.system, "The system's message")->type_name("TEXT");
    command
        .add_option("--context", arguments_.context, "The most tokens that are remembered, if the model takes so many")
        ->check(from_one_to(1 << 24))
        ->capture_default_str();
    add_options(command, arguments_.generating);
  }

  ExitStatus run(const Invocation& invocation) const override {
    const GeneratingOptions& options = arguments_.generating;
    const SavedModel model(arguments_.model, stated_base(arguments_.compute.settings()));
    require_one_rank("chat", invocation.cluster);
    const Config config = inference_config(arguments_.compute, model);
    const ChatTemplate chat = require_chat_template(model, options);
    const Tokenizer& tokenizer = *chat.tokenizer();
    const TextModel& language_model = *config.model->as<TextModel>();
    const int64_t context = std::min(arguments_.context, language_model.max_context);
    Generator generator(arguments_.compute, invocation.cluster, model, config, {Prompt{{0}, context}}, /*beams=*/1);
    CachedHistory history(generator.decoder());
    const StopTokens stops = stop_tokens_for(model, options, tokenizer, &chat);

    Conversation conversation;
    const auto say = [&](const char* role, const std::string& text) {
      conversation.messages.push_back({{"role", role}, {"content", valid_utf8(text)}});
    };
    if (arguments_.system) say("system", *arguments_.system);
    if (isatty(STDIN_FILENO) == 1) log::info("type a message and Enter; Ctrl-D ends the conversation");
    for (int64_t turn = 0; const std::optional<std::string> message = read_turn(); ++turn) {
      say("user", *message);
      const TextLine line{"", fit_history(conversation, chat, context)};
      require_known_tokens(line.tokens, "the conversation", language_model);
      const int64_t room = context - std::ssize(line.tokens) + 1;
      const Prompt prompt{line.tokens, std::min(options.max_tokens.value_or(kUsualAnswerTokens), room),
                          random_stream(options.seed, std::to_string(turn))};
      Transcript transcript({&line, 1}, tokenizer, stops, options.json, /*translations=*/false);
      std::string answer;
      const EmitTokens emit = [&](int64_t index, std::span<const Token> tokens, bool is_last) {
        transcript.add(index, tokens, is_last);
        if (stops.contains(tokens.back())) return;
        tokenizer.decode(tokens.back(), /*starts_text=*/answer.empty(), answer);
        if (is_last) log::warn("the answer was cut at {}", count_of(prompt.max_new_tokens, "token"));
      };
      sample_continuations(history, {&prompt, 1}, stops, sampling_of(options), emit);
      say("assistant", answer);
    }
    return ExitStatus::kDone;
  }

 private:
  ChatArguments arguments_;
};

}  // namespace

CommandType chat_command() {
  return {.name = "chat",
          .description = "Talk to a chat model, a turn for each line of standard input",
          .declare = CommandType::make<ChatCommand>,
          .computes = true};
}

}  // namespace lockstep::cli
