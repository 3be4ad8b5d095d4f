#pragma once

#include <ctime>

#include "lockstep/jinja/template.h"
#include "lockstep/text/conversation.h"
#include "lockstep/text/tokenizer.h"

namespace lockstep {

/// The file among a tokenizer's that holds the day which its chat template prints, as YYYY-MM-DD.
inline constexpr const char* kChatDateFile = "chat_date.txt";

bool has_chat_template(const TokenizerFiles& files);
/// Whether the template is the one that prepare_for_chat() adds, so that the model has had to learn its tokens.
bool has_added_template(const TokenizerFiles& files);

/// Makes a tokenizer ready for conversations. One that has no chat template gets ChatML and its two tokens. A template
/// that prints the date gets today's, unless the files already have one.
void prepare_for_chat(TokenizerFiles& files);

/// A text as it is trained on.
struct MaskedTokens {
  std::vector<Token> tokens;
  std::vector<bool> is_trained;  ///< For each token, whether the loss covers its prediction.
};

/// Turns conversations into tokens, as transformers' apply_chat_template() does. Thread-safe.
class ChatTemplate {
 public:
  /// The files must have passed through prepare_for_chat().
  explicit ChatTemplate(const TokenizerFiles& files);

  const std::shared_ptr<const Tokenizer>& tokenizer() const { return tokenizer_; }
  /// The special token that ends an answer, if there is one.
  std::optional<Token> end_of_turn() const { return end_of_turn_; }

  /// The conversation, followed by the header of the assistant's next turn; or a plain prompt as it is.
  std::vector<Token> encode_prompt(const Conversation& conversation) const;
  /// The whole conversation. Its answers are trained, each with its end, but those that begin after `most` tokens may
  /// be left unmarked.
  MaskedTokens encode(const Conversation& conversation, int64_t most) const;

 private:
  using Span = std::pair<std::size_t, std::size_t>;

  jinja::Rendered render(const nlohmann::ordered_json& messages, const nlohmann::ordered_json& tools,
                         bool add_generation_prompt) const;
  std::vector<Token> tokens_of(std::string_view text) const;
  /// Begins with the start-of-text token, if the tokenizer has one.
  std::vector<Token> tokens_from_start(std::string_view text) const;
  /// Refuses tool calls that are not in `text`, the rendered conversation, as they would train an empty answer.
  void require_to_print_calls(const Conversation& conversation, const std::string& text) const;
  MaskedTokens encode_plain(const Conversation& conversation) const;
  /// The bytes of `text`, which is the rendered conversation, that one answer and its end take.
  /// The answer lies after the byte `from`.
  Span find_answer(const Conversation& conversation, std::size_t answer, const std::string& text,
                   std::size_t from) const;
  Span find_by_stand_in(const Conversation& conversation, std::size_t answer, const std::string& text) const;
  void probe();

  std::shared_ptr<const Tokenizer> tokenizer_;
  std::optional<jinja::Template> template_;
  std::optional<jinja::Template> template_for_tools_;  // Some models have a second one.
  nlohmann::ordered_json special_tokens_;
  std::tm date_{};
  std::string lead_;    // What the template writes between the generation prompt and an answer's content.
  std::string ending_;  // What it writes after the last answer's content.
  std::optional<Token> end_of_turn_;
};

}  // namespace lockstep
