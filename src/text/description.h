#pragma once

#include <nlohmann/json.hpp>

#include <optional>
#include <string>
#include <vector>

#include "lockstep/core/error.h"
#include "lockstep/text/tokenizer.h"

/// Helpers for reading and writing transformers' tokenizer files, shared by all kinds of tokenizer. A `description` is
/// a parsed tokenizer.json, and `settings` a parsed tokenizer_config.json.
namespace lockstep::text {

using Json = nlohmann::json;

inline constexpr const char* kDescriptionFile = "tokenizer.json";
inline constexpr const char* kSettingsFile = "tokenizer_config.json";
inline constexpr const char* kChatTemplateFile = "chat_template.jinja";
inline constexpr const char* kAddedTokensFile = "added_tokens.json";
inline constexpr const char* kSpecialTokensFile = "special_tokens_map.json";

/// Runs `action`, and reports any Error or JSON exception that it throws with the file's `name` in front.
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

/// Parses the file `name`, which must hold a JSON object. Returns null if there is no such file.
Json parse_json_file(const TokenizerFiles& files, const std::string& name);

/// The value under `key`, or null if `object` lacks the key.
const Json& member(const Json& object, const char* key);
/// The boolean under `key`, or `otherwise` if `object` lacks the key.
bool flag(const Json& object, const char* key, bool otherwise = false);
/// The array under `key`, or an empty one if `object` lacks the key.
const Json::array_t& elements(const Json& object, const char* key);
std::string type_of(const Json& part);
/// Flattens nested Sequences, which list their steps under `key`. Any other `part` is one step, and null is none.
std::vector<const Json*> steps_of(const Json& part, const char* key);

/// Whether the tokens are made of bytes, as GPT-2's are, and not of characters, as SentencePiece's are.
bool is_byte_level(const Json& description);

[[noreturn]] void refuse_feature(const std::string& feature);

/// Merges tokenizer_config.json and the files beside it into one object, in which each special token is a string.
Json read_settings(const TokenizerFiles& files);
/// The Metaspace prepend_scheme, "always", "first" or "never", which says when a space is put in front of text. Empty
/// unless the settings name Llama's tokenizer class, for which transformers takes the scheme from the settings alone.
std::optional<std::string> llama_prepend_scheme(const Json& settings);
/// The BOS token that a tokenizer.json's post-processor prepends. Refuses a post-processor that adds any other token.
std::optional<Token> leading_token(const Json& description, int64_t vocabulary);

/// Builds a special token's entry for the added_tokens list of a tokenizer.json.
Json special_token_entry(const std::string& content, Token token);
/// Builds tokenizer.json and tokenizer_config.json. The settings make transformers use `description` unchanged, and
/// tell llama.cpp whether a BOS token and a prefix space are added.
TokenizerFiles transformers_files(const Json& description, Json settings, bool adds_start, bool adds_space);

}  // namespace lockstep::text
