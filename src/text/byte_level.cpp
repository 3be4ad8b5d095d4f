#include "text/added_tokens.h"
#include "text/bpe_model.h"
#include "text/kinds.h"
#include "text/pre_tokenizer.h"

namespace lockstep::text {
namespace {

/// The added tokens of the tokenizer.json, then those that only the settings list, which transformers adds.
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

/// Byte-level BPE. A text is split at added tokens, the rest into words, and each word's bytes are merged.
class ByteLevel final : public Tokenizer {
 public:
  ByteLevel(TokenizerFiles files, const Json& description, const Json& settings)
      : files_(std::move(files)),
        model_(description.at("model")),
        pre_tokenizer_(member(description, "pre_tokenizer")),
        match_special_(!flag(settings, "split_special_tokens")) {
    for (const auto& [spelling, token] : model_.tokens())
      set_bytes(token, bytes_spelled_by(spelling).value_or(spelling));
    next_added_ = static_cast<Token>(model_.tokens().size());
    for (const Json& entry : added_token_entries(description, settings)) add_token(entry);
    add_special_tokens(settings);
    start_of_text_ = leading_token(description, std::ssize(bytes_));
  }

  int64_t vocabulary() const override { return std::ssize(bytes_); }
  std::optional<Token> end_of_text() const override { return end_of_text_; }
  std::optional<Token> start_of_text() const override { return start_of_text_; }

  void encode(std::string_view text, bool continues, std::vector<Token>& tokens) const override {
    const Pattern::UsePart encode_word = [&](std::string_view word) { model_.encode(word, tokens); };
    raw_tokens_.split(text, tokens, [&](std::string_view section) {
      normalized_tokens_.split(section, tokens, [&](std::string_view plain) {
        pre_tokenizer_.split(plain, continues && plain.data() == text.data(), encode_word);
      });
    });
  }

  std::size_t last_cut(std::string_view text) const override {
    if (!pre_tokenizer_.respects_word_ends() && (model_.joins_bytes() || pre_tokenizer_.adds_prefix_space())) return 0;
    // What follows the text could complete an added token that starts near its end.
    const std::size_t last = text.size() - std::min(text.size(), longest_added_);
    for (std::size_t window = 1024;; window *= 8) {
      const std::size_t start = last - std::min(last, window);
      std::vector<std::size_t> ends = word_ends(text.substr(start));
      for (; !ends.empty(); ends.pop_back()) {
        const std::size_t cut = start + ends.back();
        if (cut <= last && !raw_tokens_.touches(text, cut) && !normalized_tokens_.touches(text, cut)) return cut;
      }
      if (start == 0) return 0;
    }
  }

  void decode(Token token, bool /*starts_text*/, std::string& text) const override {
    if (token >= 0 && token < vocabulary()) text += bytes_[token];
  }

  TokenizerFiles files_for_transformers() const override {
    Json settings = read_settings(files_);
    if (end_of_text_) settings["eos_token"] = bytes_[*end_of_text_];
    return transformers_files(parse_json_file(files_, kDescriptionFile), std::move(settings));
  }

 private:
  void set_bytes(Token token, std::string bytes) {
    if (token >= std::ssize(bytes_)) bytes_.resize(token + 1);
    bytes_[token] = std::move(bytes);
  }

  std::optional<Token> find_token(const std::string& content) const {
    if (const auto added = added_.find(content); added != added_.end()) return added->second;
    if (const auto known = model_.tokens().find(content); known != model_.tokens().end()) return known->second;
    return std::nullopt;
  }

  void add_token(const Json& entry) {
    const auto content = entry.at("content").get<std::string>();
    if (content.empty() || content.size() > AddedTokens::kMaxBytes)
      refuse_feature(fmt::format("an added token that is empty or has more than {} bytes", AddedTokens::kMaxBytes));
    if (flag(entry, "single_word")) refuse_feature("single_word, for the added token " + content);
    // The tokenizers library numbers them itself, whatever the file says.
    const Token token = find_token(content).value_or(next_added_);
    if (entry.at("id") != token) {
      refuse(
          "the added token \"{}\" has the id {:.30}, but its place gives it {}; save the tokenizer anew with "
          "transformers",
          content, entry.at("id").dump(), token);
    }
    next_added_ = std::max(next_added_, token + 1);
    added_[content] = token;
    set_bytes(token, content);
    const bool special = flag(entry, "special");
    if (special && !match_special_) return;
    longest_added_ = std::max(longest_added_, content.size());
    (flag(entry, "normalized", !special) ? normalized_tokens_ : raw_tokens_)
        .add(content, {token, flag(entry, "lstrip"), flag(entry, "rstrip")});
  }

  /// transformers makes an added token of each that the settings name.
  void add_special_tokens(const Json& settings) {
    for (const std::string key : {"bos_token", "eos_token", "unk_token", "pad_token"}) {
      if (member(settings, key.c_str()).is_null()) continue;
      const auto content = settings.at(key).get<std::string>();
      if (!added_.contains(content)) add_token(special_token_entry(content, find_token(content).value_or(next_added_)));
      if (key == "eos_token") end_of_text_ = added_.at(content);
    }
    for (const char* usual : {"<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>"}) {
      if (!end_of_text_ && added_.contains(usual)) end_of_text_ = added_.at(usual);
    }
  }

  TokenizerFiles files_;
  BpeModel model_;
  PreTokenizer pre_tokenizer_;
  bool match_special_;
  std::vector<std::string> bytes_;  ///< Of each token.
  std::map<std::string, Token> added_;
  Token next_added_ = 0;
  std::size_t longest_added_ = 0;
  AddedTokens raw_tokens_;
  AddedTokens normalized_tokens_;  ///< With no normalizer, they differ only in being looked for second.
  std::optional<Token> end_of_text_;
  std::optional<Token> start_of_text_;
};

}  // namespace

std::shared_ptr<const Tokenizer> make_byte_level(const TokenizerFiles& files, const Json& description) {
  const Json settings = read_settings(files);
  return in_json_file(kDescriptionFile, [&] {
    for (const Json* step : steps_of(member(description, "normalizer"), "normalizers"))
      refuse_feature("the normalizer " + type_of(*step));
    for (const Json* step : steps_of(member(description, "decoder"), "decoders")) {
      if (type_of(*step) != "ByteLevel") refuse_feature("the decoder " + type_of(*step));
    }
    return std::make_shared<ByteLevel>(files, description, settings);
  });
}

}  // namespace lockstep::text
