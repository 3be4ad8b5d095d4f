#include "text/description.h"

#include "lockstep/formats/json_limits.h"
#include "lockstep/text/text_file.h"

namespace lockstep::text {
namespace {

constexpr JsonLimits kDescriptionLimits{.depth = 32, .values = 4'000'000};

bool is_utf16(std::string_view content) {
  return content.starts_with("\xFF\xFE") || content.starts_with("\xFE\xFF") || content.find('\0') < 2;
}

/// Merges in special_tokens_map.json and added_tokens.json, which transformers used before added_tokens_decoder.
void add_older_files(const TokenizerFiles& files, Json& settings) {
  if (files.contains(kSpecialTokensFile)) settings.update(parse_json_file(files, kSpecialTokensFile));
  const Json added = parse_json_file(files, kAddedTokensFile);
  for (const auto& [content, id] : added.items()) settings["added_tokens_decoder"][id.dump()] = {{"content", content}};
}

}  // namespace

Json parse_json_file(const TokenizerFiles& files, const std::string& name) {
  const auto file = files.find(name);
  if (file == files.end()) return nullptr;
  return in_json_file(name, [&] {
    if (is_utf16(file->second)) refuse("it is in UTF-16; save it as UTF-8");
    check_json_limits(file->second, kDescriptionLimits);
    Json parsed = Json::parse(file->second);
    if (!parsed.is_object()) refuse("it must hold an object, as transformers writes it, not {}", parsed.type_name());
    return parsed;
  });
}

const Json& member(const Json& object, const char* key) {
  static const Json absent;
  const auto found = object.find(key);
  return found == object.end() ? absent : *found;
}

bool flag(const Json& object, const char* key, bool otherwise) {
  const Json& value = member(object, key);
  if (!value.is_null() && !value.is_boolean()) refuse("{} must be true or false, not {}", key, value.type_name());
  return value.is_null() ? otherwise : value.get<bool>();
}

const Json::array_t& elements(const Json& object, const char* key) {
  static const Json::array_t none;
  const Json& value = member(object, key);
  if (!value.is_null() && !value.is_array()) refuse("{} must be an array, not {}", key, value.type_name());
  return value.is_null() ? none : value.get_ref<const Json::array_t&>();
}

std::string type_of(const Json& part) { return part.at("type").get<std::string>(); }

std::vector<const Json*> steps_of(const Json& part, const char* key) {
  if (part.is_null()) return {};
  if (type_of(part) != "Sequence") return {&part};
  std::vector<const Json*> steps;
  for (const Json& child : elements(part, key)) std::ranges::copy(steps_of(child, key), std::back_inserter(steps));
  return steps;
}

bool is_byte_level(const Json& description) {
  return std::ranges::any_of(steps_of(member(description, "pre_tokenizer"), "pretokenizers"),
                             [](const Json* step) { return type_of(*step) == "ByteLevel"; });
}

void refuse_feature(const std::string& feature) {
  refuse("it uses {:.100}, which Lockstep lacks; use a BPE without that, or a SentencePiece model", feature);
}

Json read_settings(const TokenizerFiles& files) {
  Json settings = parse_json_file(files, kSettingsFile);
  if (settings.is_null()) settings = Json::object();
  if (!settings.contains("added_tokens_decoder")) add_older_files(files, settings);
  if (files.contains(kChatTemplateFile)) settings["chat_template"] = valid_utf8(files.at(kChatTemplateFile));
  for (const char* key : {"bos_token", "eos_token", "unk_token", "pad_token"}) {
    const Json& token = member(settings, key);
    if (token.is_null()) continue;
    const Json content = token.is_object() ? member(token, "content") : token;
    if (!content.is_string()) refuse("{}: {} must be a string, or an object with a content", kSettingsFile, key);
    settings[key] = content;
  }
  return settings;
}

std::optional<std::string> llama_prepend_scheme(const Json& settings) {
  const Json& kind = member(settings, "tokenizer_class");
  if (kind != "LlamaTokenizer" && kind != "LlamaTokenizerFast") return {};
  return !flag(settings, "add_prefix_space", true) ? "never" : flag(settings, "legacy") ? "always" : "first";
}

std::optional<Token> leading_token(const Json& description, int64_t vocabulary) {
  std::optional<Token> leading;
  for (const Json* step : steps_of(member(description, "post_processor"), "processors")) {
    const std::string type = type_of(*step);
    if (type == "ByteLevel") continue;  // ByteLevel changes only the offsets.
    if (type != "TemplateProcessing") refuse_feature("the post-processor " + type);
    const Json::array_t& parts = elements(*step, "single");
    if (parts.empty() || !parts.back().contains("Sequence")) refuse_feature("a template that adds a token at the end");
    if (parts.size() == 1) continue;
    const Json& ids = step->at("special_tokens").at(parts[0].at("SpecialToken").at("id").get<std::string>()).at("ids");
    if (leading || parts.size() > 2 || ids.size() != 1) refuse_feature("a template that adds several tokens");
    if (!ids.at(0).is_number_unsigned() || ids.at(0).get<std::uint64_t>() >= static_cast<std::uint64_t>(vocabulary))
      refuse("its template adds a token that is not in the vocabulary; get the file anew");
    leading = ids.at(0).get<Token>();
  }
  return leading;
}

Json special_token_entry(const std::string& content, Token token) {
  return {{"id", token},     {"content", content},  {"single_word", false}, {"lstrip", false},
          {"rstrip", false}, {"normalized", false}, {"special", true}};
}

TokenizerFiles transformers_files(const Json& description, Json settings, bool adds_start, bool adds_space) {
  // A model family's tokenizer class would keep only the vocabulary, and use its own pre-tokenizer.
  settings["tokenizer_class"] = "PreTrainedTokenizerFast";
  settings["clean_up_tokenization_spaces"] = false;
  // llama.cpp's converter assumes that a byte-level BPE has no BOS token, and can fail if add_bos_token says so too.
  settings.erase("add_bos_token");
  if (adds_start || !is_byte_level(description)) settings["add_bos_token"] = adds_start;
  settings["add_prefix_space"] = adds_space;
  for (const char* key : {"auto_map", "add_eos_token"}) settings.erase(key);
  return {{kDescriptionFile, description.dump() + "\n"}, {kSettingsFile, settings.dump(2) + "\n"}};
}

}  // namespace lockstep::text
