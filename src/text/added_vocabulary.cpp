#include "text/added_vocabulary.h"

#include "text/utf8.h"

namespace lockstep::text {
namespace {

/// The added tokens of tokenizer.json, followed by those that only tokenizer_config.json lists, as in transformers.
Json::array_t added_token_entries(const Json& description, const Json& settings) {
  Json::array_t entries = elements(description, "added_tokens");
  std::map<int64_t, Json> by_id;
  for (const auto& [id, entry] : member(settings, "added_tokens_decoder").items())
    by_id[std::strtoll(id.c_str(), nullptr, 10)] = entry;
  for (const Json& entry : entries) {
    if (entry.at("id").is_number_integer()) by_id.erase(entry.at("id").get<int64_t>());
  }
  for (auto& [id, entry] : by_id) {
    entry["id"] = id;
    entries.push_back(entry);
  }
  return entries;
}

/// The special tokens that tokenizer_config.json names. transformers makes each an added token.
std::vector<std::string> named_special_tokens(const Json& settings) {
  std::vector<std::string> contents;
  for (const char* key : {"bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token",
                          "additional_special_tokens", "extra_special_tokens"}) {
    const Json& named = member(settings, key);
    for (const Json& token : named.contains("content") ? Json::array({named}) : named) {  // A string iterates once.
      contents.push_back((token.is_object() ? token.at("content") : token).get<std::string>());
    }
  }
  return contents;
}

}  // namespace

AddedVocabulary::AddedVocabulary(const Json& description, const Json& settings, Token model_tokens,
                                 const FindToken& find_in_model)
    : normalizer_(member(description, "normalizer")),
      matches_special_(!flag(settings, "split_special_tokens")),
      next_token_(model_tokens) {
  for (const Json& entry : added_token_entries(description, settings)) add(entry, find_in_model);
  for (const std::string& content : named_special_tokens(settings)) {
    if (!find(content)) add(special_token_entry(content, find_in_model(content).value_or(next_token_)), find_in_model);
  }
}

std::optional<Token> AddedVocabulary::find(const std::string& content) const {
  const auto found = by_content_.find(content);
  return found != by_content_.end() ? std::optional(found->second) : std::nullopt;
}

void AddedVocabulary::split(std::string_view text, bool continues, std::vector<Token>& tokens,
                            const Encode& encode) const {
  raw_.split(text, tokens, [&](std::string_view section) {
    const bool is_first = section.data() == text.data();
    std::string normal;
    if (!normalizer_.changes_nothing()) section = normal = normalizer_.apply(section, is_first && continues);
    normalized_.split(section, tokens, [&](std::string_view plain) {
      const bool leads = is_first && plain.data() == section.data();
      encode(plain, leads && !continues, leads && continues);
    });
  });
}

bool AddedVocabulary::allows_cut(std::string_view text, std::size_t place) const {
  const auto is_clear = [&](std::size_t at) { return at + longest_ <= text.size() && !as_written_.touches(text, at); };
  if (!is_clear(place)) return false;
  // An lstrip or rstrip token at either end of a run of white space may consume the whole run, so check both ends. No
  // cut is allowed in a run that extends beyond kReach.
  constexpr std::size_t kReach = 256;
  const std::size_t from = place - std::min(place, kReach);
  const std::size_t first = from + without_trailing_space(text.substr(from, place - from)).size();
  if (!some_take_space_ || first == place) return true;
  const std::string_view after = text.substr(place, kReach);
  const std::size_t rest = without_leading_space(after).size();
  constexpr std::size_t kLongestCharacter = 4;
  return first >= from + kLongestCharacter && rest >= kLongestCharacter && is_clear(first) &&
         is_clear(place + after.size() - rest);
}

void AddedVocabulary::add(const Json& entry, const FindToken& find_in_model) {
  const auto content = entry.at("content").get<std::string>();
  const std::string normal = normalizer_.apply(content, /*continues=*/false);
  if (content.empty() || std::max(content.size(), normal.size()) > AddedTokens::kMaxBytes)
    refuse_feature(fmt::format("an added token that is empty or has more than {} bytes", AddedTokens::kMaxBytes));
  if (flag(entry, "single_word")) refuse_feature("single_word, for the added token " + content);
  // The tokenizers library assigns the ids of added tokens itself, whatever the file says.
  const Token token = find(content).value_or(find_in_model(content).value_or(next_token_));
  if (entry.at("id") != token) {
    refuse(
        "the added token \"{}\" has the id {:.30}, but its place gives it {}; save the tokenizer anew with "
        "transformers",
        content, entry.at("id").dump(), token);
  }
  next_token_ = std::max(next_token_, token + 1);
  by_content_[content] = token;
  const bool special = flag(entry, "special");
  if (special && !matches_special_) return;
  longest_ = std::max(longest_, content.size());
  const AddedToken added{token, flag(entry, "lstrip"), flag(entry, "rstrip")};
  flag(entry, "normalized", !special) ? normalized_.add(normal, added) : raw_.add(content, added);
  as_written_.add(content, added);
  some_take_space_ |= added.takes_space_before || added.takes_space_after;
}

}  // namespace lockstep::text
