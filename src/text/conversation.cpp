#include "lockstep/text/conversation.h"

#include <algorithm>
#include <array>
#include <map>

#include "lockstep/core/error.h"
#include "lockstep/core/units.h"
#include "text/json_records.h"

namespace lockstep {
namespace {

using OrderedJson = nlohmann::ordered_json;

constexpr std::array kOptionalKeys{"context", "history", "input", "system", "tools"};

bool is_empty_text(const OrderedJson& value) {
  return value.is_string() && value.get_ref<const std::string&>().empty();
}

/// A table has the same columns in every row, so a row leaves a key out with null or an empty cell.
bool states(const OrderedJson& object, const char* key) {
  return object.contains(key) && !object[key].is_null() && !is_empty_text(object[key]);
}

/// Parquet gives every object of a column the keys of all the others, with null.
OrderedJson without_nulls(const OrderedJson& value) {
  if (!value.is_structured()) return value;
  OrderedJson kept(value.type());
  for (const auto& item : value.items()) {
    if (value.is_array()) kept.push_back(without_nulls(item.value()));
    if (value.is_object() && !item.value().is_null()) kept[item.key()] = without_nulls(item.value());
  }
  return kept;
}

std::string text_under(const OrderedJson& object, const char* key) {
  if (!states(object, key)) return "";
  const OrderedJson& value = object[key];
  // A table's reader may have taken an answer such as 42 for a number.
  if (value.is_number()) return value.dump();
  if (!value.is_string()) refuse(R"(its "{}" must be text, and is of the type {})", key, value.type_name());
  const auto& text = value.get_ref<const std::string&>();
  if (valid_utf8(text) != text) refuse(R"(its "{}" is not UTF-8)", key);
  return text;
}

/// A table's cell is text, so a list stands in it as JSON.
OrderedJson list_under(const OrderedJson& object, const char* key) {
  if (!states(object, key)) return OrderedJson::array();
  OrderedJson list = object[key];
  if (list.is_string() && starts_with_bracket(list.get<std::string>())) {
    try {
      list = parse_json_in_order(list.get<std::string>());
    } catch (const Error& error) {
      refuse(R"(its "{}" is not JSON ({}). Write such a cell with Python's json.dumps)", key, error.what());
    }
  }
  if (!list.is_array()) refuse(R"(its "{}" must be a list, and is of the type {})", key, list.type_name());
  return list;
}

std::string role_of(const std::string& stated) {
  static const std::map<std::string, std::string> roles{
      {"system", "system"},       {"developer", "system"}, {"user", "user"}, {"human", "user"},
      {"assistant", "assistant"}, {"gpt", "assistant"},    {"tool", "tool"}, {"observation", "tool"},
      {"function", "tool"},       {"ipython", "ipython"}};
  const auto role = roles.find(in_lower_case(stated));
  if (role == roles.end())
    refuse(R"(its role is "{:.40}", and must be "system", "user" or "human", "assistant" or "gpt", or "tool")", stated);
  return role->second;
}

/// OpenAI's content may be a list of parts.
std::string content_of(const OrderedJson& message, const char* key) {
  if (!message.contains(key) || !message[key].is_array()) return text_under(message, key);
  std::string text;
  for (const OrderedJson& part : message[key]) {
    if (!part.contains("text")) refuse(R"(its "{}" has a part that is not text; remove it)", key);
    text += text_under(part, "text");
  }
  return text;
}

/// OpenAI writes a call's arguments as a string of JSON, which a template would quote a second time.
void parse_arguments(OrderedJson& call) {
  OrderedJson& function = call.contains("function") ? call["function"] : call;
  if (!function.contains("arguments") || !function["arguments"].is_string()) return;
  function["arguments"] =
      at_place("the arguments of its tool call", [&] { return parse_json_in_order(function["arguments"]); });
}

void add_message(Conversation& conversation, const OrderedJson& stated) {
  const bool is_share_gpt = stated.contains("from");
  const char* content = is_share_gpt ? "value" : "content";
  if (!stated.is_object() || !(is_share_gpt || stated.contains("role")) ||
      !(stated.contains(content) || stated.contains("tool_calls") || stated.contains("function_call"))) {
    refuse(R"(it must be an object with "role" and "content", or with "from" and "value")");
  }
  OrderedJson message{{"role", role_of(text_under(stated, is_share_gpt ? "from" : "role"))},
                      {"content", content_of(stated, content)}};
  for (const auto& item : stated.items()) {
    const std::string& key = item.key();
    const bool is_read = message.contains(key) || key == "from" || key == "value" || key == "weight";
    if (!is_read && !item.value().is_null()) message[key] = without_nulls(item.value());
  }
  if (states(message, "function_call") && !states(message, "tool_calls")) {  // OpenAI's older form, of one call.
    const OrderedJson call{{"type", "function"}, {"function", message["function_call"]}};
    message["tool_calls"] = OrderedJson::array({call});
  }
  if (OrderedJson calls = list_under(message, "tool_calls"); calls.empty()) {
    message.erase("tool_calls");
  } else {
    std::ranges::for_each(calls, parse_arguments);
    message["tool_calls"] = std::move(calls);
  }
  // Templates know an answer's reasoning by either of two names, and transformers gives it both.
  for (const char* key : {"reasoning_content", "thinking", "reasoning"}) {
    if (!message.contains(key)) continue;
    const OrderedJson reasoning = message[key];
    message["reasoning_content"] = reasoning;
    if (!message.contains("thinking")) message["thinking"] = reasoning;
    break;
  }
  const OrderedJson weight = states(stated, "weight") ? stated["weight"] : OrderedJson(1);
  if (weight != 0 && weight != 1) refuse(R"(its "weight" must be 0 or 1)");
  const bool says_something = states(message, "content") || message.contains("tool_calls");
  if (message["role"] == "assistant" && weight == 1 && says_something)
    conversation.answers.push_back(conversation.messages.size());
  conversation.messages.push_back(std::move(message));
}

void add_message(Conversation& conversation, const char* role, const std::string& content) {
  add_message(conversation, {{"role", role}, {"content", content}});
}

void add_messages(Conversation& conversation, const OrderedJson& record, const char* key) {
  const OrderedJson messages = list_under(record, key);
  for (std::size_t index = 0; index < messages.size(); ++index)
    at_place(fmt::format(R"(message {} of "{}")", index + 1, key), [&] { add_message(conversation, messages[index]); });
}

bool holds_messages(const OrderedJson& record, const char* key) {
  if (!states(record, key) || !record[key].is_string()) return states(record, key) && record[key].is_array();
  const auto& text = record[key].get_ref<const std::string&>();
  return text.starts_with(R"([{"role")") || text.starts_with(R"([{"content")") || text.starts_with("[{'role'");
}

/// An optional key in the wrong case would be passed over like any unknown one, and its text would be lost.
void refuse_miswritten_keys(const OrderedJson& record) {
  for (const auto& item : record.items()) {
    const std::string meant = in_lower_case(item.key());
    const bool is_optional = std::ranges::count(kOptionalKeys, meant) > 0;
    if (is_optional && !record.contains(meant)) refuse(R"(it has "{}"; write that as "{}")", item.key(), meant);
  }
}

/// What any form may have beside its turns.
Conversation begin_conversation(const OrderedJson& record) {
  Conversation conversation;
  if (const OrderedJson tools = list_under(record, "tools"); !tools.empty()) conversation.tools = without_nulls(tools);
  if (states(record, "system")) add_message(conversation, "system", text_under(record, "system"));
  return conversation;
}

Conversation alpaca_of(const OrderedJson& record) {
  Conversation conversation = begin_conversation(record);
  for (const OrderedJson& pair : list_under(record, "history")) {
    if (!pair.is_array() || pair.size() != 2 || !pair[0].is_string() || !pair[1].is_string())
      refuse(R"(its "history" must be a list of pairs of texts)");
    add_message(conversation, "user", pair[0]);
    add_message(conversation, "assistant", pair[1]);
  }
  const std::string input = text_under(record, states(record, "input") ? "input" : "context");
  add_message(conversation, "user", text_under(record, "instruction") + (input.empty() ? "" : "\n" + input));
  add_message(conversation, "assistant", text_under(record, "output"));
  return conversation;
}

/// A prompt and the answer under the key `answer`. Either may be text or a list of messages.
Conversation completion_of(const OrderedJson& record, const char* answer) {
  if (!holds_messages(record, "prompt") && !holds_messages(record, answer) && !states(record, "system"))
    return {.prompt = text_under(record, "prompt"), .completion = text_under(record, answer)};
  Conversation conversation = begin_conversation(record);
  // An answer that does not begin with the assistant's turn is the whole conversation, and repeats the prompt.
  Conversation alone;
  if (holds_messages(record, answer)) add_messages(alone, record, answer);
  if (!alone.is_plain() && alone.messages[0]["role"] != "assistant") {
    add_messages(conversation, record, answer);
    std::erase_if(conversation.answers, [&](std::size_t index) { return index + 1 < conversation.messages.size(); });
    return conversation;
  }
  if (!record.contains("prompt"))
    refuse(R"(its "{}" is only an answer, and it has {}; put the question under "prompt")", answer, list_keys(record));
  holds_messages(record, "prompt") ? add_messages(conversation, record, "prompt")
                                   : add_message(conversation, "user", text_under(record, "prompt"));
  conversation.answers.clear();
  alone.is_plain() ? add_message(conversation, "assistant", text_under(record, answer))
                   : add_messages(conversation, record, answer);
  return conversation;
}

}  // namespace

std::string Conversation::questions() const {
  std::string text = prompt;
  for (const OrderedJson& message : messages) {
    if (message["role"] != "assistant") text += message["content"].get<std::string>() + "\n";
  }
  return text;
}

Conversation conversation_of(const OrderedJson& record) {
  refuse_miswritten_keys(record);
  for (const char* key : {"messages", "conversations"}) {
    if (!states(record, key)) continue;
    Conversation conversation = begin_conversation(record);
    add_messages(conversation, record, key);
    // Some sets state the system's message twice.
    if (!states(record, "system") || conversation.messages.size() < 2 || conversation.messages[1]["role"] != "system")
      return conversation;
    if (conversation.messages[0]["content"] != conversation.messages[1]["content"])
      refuse(R"(its "system" differs from the system's message in "{}"; remove one)", key);
    OrderedJson once = record;
    once.erase("system");
    return conversation_of(once);
  }
  if (states(record, "instruction") && record.contains("output")) return alpaca_of(record);
  if (record.contains("prompt") && record.contains("completion")) return completion_of(record, "completion");
  if (record.contains("instruction") && record.contains("output")) return alpaca_of(record);
  if (record.contains("messages") || record.contains("conversations")) return {};
  refuse(
      R"(it has {}; a conversation needs "messages", "conversations", "instruction" with "output", or "prompt" with "completion")",
      list_keys(record));
}

Conversation question_in(OrderedJson record) {
  if (record.contains("instruction")) record["output"] = "";
  if (record.contains("prompt")) {
    // An answer that is a text keeps the record as plain as it is in training. A prompt alone is a user's turn.
    const char* answer = record.contains("chosen") ? "chosen" : "completion";
    const bool is_text = !states(record, "prompt") || (record.contains(answer) && !holds_messages(record, answer));
    record["completion"] = is_text ? OrderedJson("") : OrderedJson::array({{{"role", "assistant"}, {"content", ""}}});
  }
  Conversation conversation = conversation_of(record);
  if (conversation.is_plain() && !conversation.prompt.empty()) return conversation;
  OrderedJson& messages = conversation.messages;
  if (!messages.empty() && messages.back()["role"] == "assistant") messages.erase(messages.size() - 1);
  if (messages.empty()) refuse("it has no message to answer");
  return conversation;
}

std::vector<Conversation> preference_of(const OrderedJson& record) {
  if (!record.contains("chosen") || !record.contains("rejected") ||
      !(record.contains("prompt") || holds_messages(record, "chosen"))) {
    refuse(R"(it has {}; a preference needs "prompt", "chosen" and "rejected")", list_keys(record));
  }
  refuse_miswritten_keys(record);
  return {completion_of(record, "chosen"), completion_of(record, "rejected")};
}

}  // namespace lockstep
