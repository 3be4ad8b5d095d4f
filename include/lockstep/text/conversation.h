#pragma once

#include <nlohmann/json.hpp>

#include <string>
#include <vector>

/// Conversations, and the forms in which files of records hold them.
namespace lockstep {

struct Conversation {
  /// A plain prompt and its completion, which are joined without a template.
  bool is_plain() const { return messages.empty(); }
  /// What was said, without the answers. Conversations that ask the same have the same.
  std::string questions() const;

  /// As transformers' chat templates take them: objects with a `role` and a text as `content`.
  nlohmann::ordered_json messages = nlohmann::ordered_json::array();
  nlohmann::ordered_json tools;      ///< Null, or a list of the functions that the assistant may call.
  std::vector<std::size_t> answers;  ///< The indices of the assistant's messages that are to be learned.
  std::string prompt;
  std::string completion;
};

/// Reads OpenAI's messages, ShareGPT, Alpaca, or a prompt with its completion, whichever the record's keys say. Refuses
/// any other record; the message has no file name.
Conversation conversation_of(const nlohmann::ordered_json& record);

/// Reads a record as conversation_of() does, for the model to answer. A last answer may be missing, and is left out.
Conversation question_in(nlohmann::ordered_json record);

/// Reads a record of `prompt`, `chosen` and `rejected` as two conversations, the chosen one first.
std::vector<Conversation> preference_of(const nlohmann::ordered_json& record);

}  // namespace lockstep
