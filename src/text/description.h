#pragma once

#include <nlohmann/json.hpp>

#include <optional>
#include <string>
#include <vector>

#include "lockstep/core/error.h"
#include "lockstep/text/tokenizer.h"

/// What all kinds of tokenizer read from, and write to, the JSON files of transformers.
namespace lockstep::text {

using Json = nlohmann::json;

inline constexpr const char* kDescriptionFile = "tokenizer.json";
inline constexpr const char* kSettingsFile = "tokenizer_config.json";
inline constexpr const char* kChatTemplateFile = "chat_template.jinja";
inline constexpr const char* kAddedTokensFile = "added_tokens.json";
inline constexpr const char* kSpecialTokensFile = "special_tokens_map.json";

/// Runs `action`. Whatever is wrong with the JSON that it reads is then refused under the file's name.
template <class Action>
auto in_json_file(const std::string& name, const Action& action) {
  return at_place(name, [&] {
    try {
      return action();
    } catch (const Json::exception& error) {
      refuse("{:.300}. It must be JSON in UTF-8, as transformers writes it", without_library_code(error.what()));
    }
  });
}

/// An object; or null, if there is no such file.
Json parse_json_file(const TokenizerFiles& files, const std::string& name);

/// Null, if `object` lacks it.
const Json& member(const Json& object, const char* key);
/// `otherwise`, if `object` lacks it.
bool flag(const Json& object, const char* key, bool otherwise = false);
/// The elements of an array; none, if `object` lacks it.
const Json::array_t& elements(const Json& object, const char* key);
std::string type_of(const Json& part);
/// The steps that a Sequence lists under `key`, however it is nested; or the one step that `part` is; or none for null.
std::vector<const Json*> steps_of(const Json& part, const char* key);

/// Whether its tokens are made of bytes, as GPT-2's are, and not of characters, as SentencePiece's are.
bool is_byte_level(const Json& description);

[[noreturn]] void refuse_feature(const std::string& feature);

/// tokenizer_config.json and the files beside it as one object, in which each special token is a string.
Json read_settings(const TokenizerFiles& files);
/// Where a space is put in front of text, in the words of the Metaspace step: "always", "first" or "never". Empty
/// unless the settings name Llama's class, for which transformers decides that by the settings alone.
std::optional<std::string> llama_prepend_scheme(const Json& settings);
/// The token that the post-processor of a tokenizer.json puts in front. Refuses one that adds any other.
std::optional<Token> leading_token(const Json& description, int64_t vocabulary);

/// An entry of added_tokens.
Json special_token_entry(const std::string& content, Token token);
/// The files of `description`, with settings that make transformers use it as it is, and tell llama.cpp what it adds.
TokenizerFiles transformers_files(const Json& description, Json settings, bool adds_start, bool adds_space);

}  // namespace lockstep::text
