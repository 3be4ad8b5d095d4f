#include "lockstep/text/chat_template.h"

#include <fmt/chrono.h>

#include <algorithm>
#include <ctime>
#include <iomanip>
#include <sstream>

#include "lockstep/core/log.h"
#include "lockstep/text/sentence_pairs.h"
#include "text/description.h"

namespace lockstep {
namespace {

/// Stands in for an answer, to show where the template puts one. No filter of white space or markup changes it.
constexpr std::string_view kStandIn = "LockstepStandsInForThisAnswer";

constexpr const char* kChatMl =
    "{% for message in messages %}"
    "{% if tools or message.tool_calls is defined %}"
    "{{ raise_exception('ChatML has no tools; start from a model whose own template has') }}{% endif %}"
    "{{ '<|im_start|>' + message.role + '\\n' + message.content + '<|im_end|>\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}";

/// The template of this name. A single one is the "default".
std::optional<jinja::Template> find_template(const text::Json& settings, const std::string& name) {
  const text::Json& stated = text::member(settings, "chat_template");
  const auto source = text::in_json_file(text::kSettingsFile, [&]() -> std::optional<std::string> {
    if (!stated.is_array())
      return stated.is_null() || name != "default" ? std::nullopt : std::optional(stated.get<std::string>());
    for (const text::Json& entry : stated) {
      if (entry.at("name") == name) return entry.at("template").get<std::string>();
    }
    return {};
  });
  return source ? std::optional(jinja::Template(*source, "the model's chat template")) : std::nullopt;
}

void add_chat_ml(TokenizerFiles& files) {
  const std::shared_ptr<const Tokenizer> tokenizer = Tokenizer::make(files);
  files = tokenizer->files_for_transformers();
  text::Json description = text::parse_json_file(files, text::kDescriptionFile);
  text::Json settings = text::read_settings(files);
  auto next = static_cast<Token>(tokenizer->vocabulary());
  for (const char* content : {"<|im_start|>", "<|im_end|>"}) {
    const auto is_it = [&](const text::Json& entry) { return text::member(entry, "content") == content; };
    if (std::ranges::none_of(text::elements(description, "added_tokens"), is_it))
      description["added_tokens"].push_back(text::special_token_entry(content, next++));
  }
  const std::optional<Token> start = tokenizer->start_of_text();
  if (start) settings["bos_token"] = tokenizer->spelling(*start);
  settings["eos_token"] = "<|im_end|>";
  settings["chat_template"] = std::string(start ? "{{ bos_token }}" : "") + kChatMl;
  files[text::kDescriptionFile] = description.dump() + "\n";
  files[text::kSettingsFile] = settings.dump(2) + "\n";
}

std::size_t common_prefix(const auto& one, const auto& other) {
  return std::ranges::mismatch(one, other).in1 - one.begin();
}

std::size_t common_suffix(std::string_view one, std::string_view other) {
  return std::mismatch(one.rbegin(), one.rend(), other.rbegin(), other.rend()).first - one.rbegin();
}

/// How many of a text's tokens lie wholly within a prefix of it, given the prefix's own tokens. The two tokenizations
/// can part a few tokens before the prefix ends, and from there the spellings are measured.
std::size_t count_within(const std::vector<Token>& tokens, const std::vector<Token>& prefix,
                         const Tokenizer& tokenizer) {
  std::size_t count = common_prefix(tokens, prefix);
  std::string rest;
  for (const Token token : std::span(prefix).subspan(count)) tokenizer.decode(token, /*starts_text=*/false, rest);
  for (std::string covered; count < tokens.size(); ++count) {
    tokenizer.decode(tokens[count], /*starts_text=*/false, covered);
    if (covered.size() > rest.size()) break;
  }
  return count;
}

}  // namespace

bool has_chat_template(const TokenizerFiles& files) {
  return !text::member(text::read_settings(files), "chat_template").is_null();
}

bool has_added_template(const TokenizerFiles& files) {
  const text::Json source = text::member(text::read_settings(files), "chat_template");
  return source.is_string() && source.get<std::string>().ends_with(kChatMl);
}

void prepare_for_chat(TokenizerFiles& files) {
  if (!has_chat_template(files)) {
    log::info("the tokenizer has no chat template, so it gets ChatML, with the tokens <|im_start|> and <|im_end|>");
    add_chat_ml(files);
  }
  const text::Json settings = text::read_settings(files);
  for (const char* name : {"default", "tool_use"}) {
    const std::optional<jinja::Template> found = find_template(settings, name);
    if (!found || !found->reads_clock()) continue;
    const std::time_t now = std::time(nullptr);
    std::tm today{};
    localtime_r(&now, &today);
    files.emplace(kChatDateFile, fmt::format("{:%F}\n", today));
  }
}

ChatTemplate::ChatTemplate(const TokenizerFiles& files) : tokenizer_(Tokenizer::make(files)) {
  const text::Json settings = text::read_settings(files);
  template_ = find_template(settings, "default");
  if (!template_) refuse(R"({} has several chat templates, and none is named "default")", text::kSettingsFile);
  template_for_tools_ = find_template(settings, "tool_use");
  for (const char* key : {"bos_token", "eos_token", "unk_token", "pad_token"}) {
    if (!text::member(settings, key).is_null()) special_tokens_[key] = settings[key];
  }
  if (files.contains(kChatDateFile)) {
    std::istringstream date(files.at(kChatDateFile));
    if (!(date >> std::get_time(&date_, "%Y-%m-%d"))) refuse("{} must hold a date as YYYY-MM-DD", kChatDateFile);
    timegm(&date_);  // Fills in the day of the week.
  }
  probe();
}

void ChatTemplate::probe() {
  nlohmann::ordered_json messages = nlohmann::ordered_json::array({{{"role", "user"}, {"content", "Hello"}}});
  const std::string prompt = render(messages, nullptr, /*add_generation_prompt=*/true).text;
  messages.push_back({{"role", "assistant"}, {"content", kStandIn}});
  const std::string whole = render(messages, nullptr, /*add_generation_prompt=*/false).text;
  const std::size_t place = whole.find(kStandIn);
  if (place == std::string::npos) refuse("the model's chat template does not print the assistant's messages");
  const std::size_t header_end = std::min(place, common_prefix(whole, prompt));
  lead_ = whole.substr(header_end, place - header_end);
  ending_ = whole.substr(place + kStandIn.size());
  // Plain text can stand before the special token, but such text has a token of its own in every vocabulary.
  for (const Token token : tokens_of(trimmed(ending_))) {
    const std::string spelling = tokenizer_->spelling(token);
    if (!end_of_turn_ && spelling.size() > 2 && spelling.starts_with('<') && spelling.ends_with('>'))
      end_of_turn_ = token;
  }
}

jinja::Rendered ChatTemplate::render(const nlohmann::ordered_json& messages, const nlohmann::ordered_json& tools,
                                     bool add_generation_prompt) const {
  nlohmann::ordered_json variables = special_tokens_;
  variables["messages"] = messages;
  variables["tools"] = tools;
  variables["documents"] = nullptr;
  variables["add_generation_prompt"] = add_generation_prompt;
  try {
    return (template_for_tools_ && !tools.is_null() ? template_for_tools_ : template_)->render(variables, date_);
  } catch (const jinja::Rejection& rejection) {
    refuse("the model's chat template refuses it: {:.300}", rejection.what());
  }
}

std::vector<Token> ChatTemplate::tokens_of(std::string_view text) const {
  std::vector<Token> tokens;
  tokenizer_->encode(text, /*continues=*/false, tokens);
  return tokens;
}

std::vector<Token> ChatTemplate::tokens_from_start(std::string_view text) const {
  std::vector<Token> tokens = tokens_of(text);
  if (const auto start = tokenizer_->start_of_text()) tokens.insert(tokens.begin(), *start);
  return tokens;
}

std::vector<Token> ChatTemplate::encode_prompt(const Conversation& conversation) const {
  if (conversation.is_plain()) return tokens_from_start(conversation.prompt);
  std::vector<Token> tokens =
      tokens_of(render(conversation.messages, conversation.tools, /*add_generation_prompt=*/true).text);
  if (tokens.empty()) refuse("the model's chat template prints nothing for it");
  return tokens;
}

// The conversation is rendered again with a stand-in for the answer. Unlike rendering it turn by turn, that also works
// for templates that treat the last turn specially, as Phi-3's and Qwen3's do.
ChatTemplate::Span ChatTemplate::find_by_stand_in(const Conversation& conversation, std::size_t answer,
                                                  const std::string& text) const {
  nlohmann::ordered_json messages = conversation.messages;
  messages[answer] = {{"role", "assistant"}, {"content", kStandIn}};
  const std::string other = render(messages, conversation.tools, /*add_generation_prompt=*/false).text;
  const std::size_t same_before = common_prefix(text, other);
  const std::size_t place = other.find(kStandIn, same_before - std::min(same_before, kStandIn.size()));
  if (place == std::string::npos) refuse("the model's chat template does not print message {}", answer + 1);

  const std::string_view before = std::string_view(other).substr(0, place);
  const std::string_view after = std::string_view(other).substr(place + kStandIn.size());
  const std::size_t begin = std::min(same_before, place - (before.ends_with(lead_) ? lead_.size() : 0));
  const std::size_t rest = std::min(common_suffix(text, other), after.size() - common_prefix(after, ending_));
  return {begin, text.size() - rest};
}

ChatTemplate::Span ChatTemplate::find_answer(const Conversation& conversation, std::size_t answer,
                                             const std::string& text, std::size_t from) const {
  try {
    return find_by_stand_in(conversation, answer, text);
  } catch (const Error&) {
    if (!conversation.messages[answer].contains("tool_calls")) throw;
  }
  // Mistral's template allows a tool's result only after a call. So find what the call adds to the turns before it.
  nlohmann::ordered_json messages = conversation.messages;
  messages.erase(messages.begin() + static_cast<std::ptrdiff_t>(answer) + 1, messages.end());
  const std::string with = render(messages, conversation.tools, /*add_generation_prompt=*/false).text;
  messages.erase(answer);
  const std::string added =
      with.substr(common_prefix(with, render(messages, conversation.tools, /*add_generation_prompt=*/true).text));
  const std::size_t begin = text.find(added, from);
  if (begin == std::string::npos) refuse("the model's chat template does not print message {}", answer + 1);
  return {begin, begin + added.size()};
}

void ChatTemplate::require_to_print_calls(const Conversation& conversation, const std::string& text) const {
  const auto has_calls = [](const nlohmann::ordered_json& message) { return message.contains("tool_calls"); };
  if (std::ranges::none_of(conversation.messages, has_calls)) return;
  nlohmann::ordered_json messages = conversation.messages;
  for (nlohmann::ordered_json& message : messages) message.erase("tool_calls");
  try {
    if (render(messages, conversation.tools, /*add_generation_prompt=*/false).text != text) return;
  } catch (const Error&) {
    return;  // A template that misses the calls does read them.
  }
  refuse("the model's chat template does not print tool calls; remove such records, or start from a model with tools");
}

MaskedTokens ChatTemplate::encode(const Conversation& conversation, int64_t most) const {
  if (conversation.is_plain()) return encode_plain(conversation);
  const jinja::Rendered rendered = render(conversation.messages, conversation.tools, /*add_generation_prompt=*/false);
  require_to_print_calls(conversation, rendered.text);
  MaskedTokens masked{tokens_of(rendered.text)};
  masked.is_trained.resize(masked.tokens.size());
  const auto tokens_before = [&](std::size_t byte) {
    return count_within(masked.tokens, tokens_of(std::string_view(rendered.text).substr(0, byte)), *tokenizer_);
  };
  const auto is_assistants = [](const nlohmann::ordered_json& message) { return message["role"] == "assistant"; };
  const bool marks_each = std::ssize(rendered.generated) == std::ranges::count_if(conversation.messages, is_assistants);
  for (std::size_t from = 0; const std::size_t answer : conversation.answers) {
    const auto earlier = conversation.messages.begin() + static_cast<std::ptrdiff_t>(answer);
    const auto [begin, end] =
        marks_each ? rendered.generated[std::count_if(conversation.messages.begin(), earlier, is_assistants)]
                   : find_answer(conversation, answer, rendered.text, from);
    from = end;
    const std::size_t first = tokens_before(begin);
    if (static_cast<int64_t>(first) >= most) break;
    for (std::size_t token = first, last = tokens_before(end); token < last; ++token) masked.is_trained[token] = true;
  }
  return masked;
}

MaskedTokens ChatTemplate::encode_plain(const Conversation& conversation) const {
  MaskedTokens masked{tokens_from_start(conversation.prompt + conversation.completion)};
  masked.is_trained.resize(common_prefix(masked.tokens, tokens_from_start(conversation.prompt)));
  const std::optional<Token> end = tokenizer_->end_of_text();
  if (end && (masked.tokens.empty() || masked.tokens.back() != end)) masked.tokens.push_back(*end);
  masked.is_trained.resize(masked.tokens.size(), !conversation.completion.empty());
  return masked;
}

}  // namespace lockstep
