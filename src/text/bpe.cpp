#include "text/added_vocabulary.h"
#include "text/kinds.h"
#include "text/metaspace.h"
#include "text/pre_tokenizer.h"
#include "text/space_mark.h"

namespace lockstep::text {
namespace {

/// Applies tokenizer_config.json's prefix-space settings to the tokenizer.json. For the GPT-2 and Llama tokenizer
/// classes, transformers lets those settings override the tokenizer.json.
void apply_settings(const Json& settings, Json& description) {
  const Json& kind = member(settings, "tokenizer_class");
  if ((kind == "GPT2Tokenizer" || kind == "GPT2TokenizerFast") && is_byte_level(description)) {
    Json& steps = description["pre_tokenizer"];
    (type_of(steps) == "Sequence" ? steps["pretokenizers"].back() : steps)["add_prefix_space"] =
        flag(settings, "add_prefix_space");
  }
  const std::optional<std::string> scheme = llama_prepend_scheme(settings);
  if (!scheme || is_byte_level(description)) return;
  description["normalizer"] = nullptr;
  description["pre_tokenizer"] = {
      {"type", "Metaspace"}, {"replacement", kSpaceMark}, {"prepend_scheme", *scheme}, {"split", false}};
}

/// The BPE of a tokenizer.json. A text is split at added tokens, the rest into words, and each word's bytes or
/// characters are merged.
class Bpe final : public Tokenizer {
 public:
  Bpe(TokenizerFiles files, const Json& description, const Json& settings)
      : files_(std::move(files)),
        model_(description.at("model"), is_byte_level(description)),
        added_(description, settings, static_cast<Token>(model_.tokens().size()),
               [this](const std::string& content) { return model_.find(content); }) {
    if (is_byte_level(description)) {
      pre_tokenizer_.emplace(member(description, "pre_tokenizer"));
    } else {
      metaspace_.emplace(member(description, "pre_tokenizer"), model_);
    }
    for (const auto& [spelling, token] : model_.tokens())
      set_spelling(token, pre_tokenizer_ ? bytes_spelled_by(spelling).value_or(spelling) : spelling);
    model_vocabulary_ = vocabulary();
    for (const auto& [content, token] : added_.tokens()) set_spelling(token, content);
    if (const Json& end = member(settings, "eos_token"); !end.is_null())
      end_of_text_ = added_.find(end.get<std::string>());
    for (const char* usual : {"<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>"}) {
      if (!end_of_text_) end_of_text_ = added_.find(usual);
    }
    start_of_text_ = leading_token(description, vocabulary());
  }

  int64_t vocabulary() const override { return std::ssize(spellings_); }
  int64_t tokens_added() const override { return vocabulary() - model_vocabulary_; }
  std::string spelling(Token token) const override { return spellings_[token]; }
  std::optional<Token> end_of_text() const override { return end_of_text_; }
  std::optional<Token> start_of_text() const override { return start_of_text_; }

  void encode(std::string_view text, bool continues, std::vector<Token>& tokens) const override {
    const Pattern::UsePart encode_word = [&](std::string_view word) { model_.encode(word, tokens); };
    added_.split(text, continues, tokens, [&](std::string_view plain, bool starts, bool follows_cut) {
      pre_tokenizer_ ? pre_tokenizer_->split(plain, follows_cut, encode_word)
                     : metaspace_->split(plain, starts, follows_cut, encode_word);
    });
  }

  std::size_t last_cut(std::string_view text) const override {
    if (pre_tokenizer_) return last_word_end(text);
    for (std::size_t at = text.size(); at-- > 0;) {
      if (metaspace_->is_cut(text, at) && added_.allows_cut(text, at)) return at;
    }
    return 0;
  }

  void decode(Token token, bool starts_text, std::string& text) const override {
    if (token < 0 || token >= vocabulary()) return;
    std::string_view spelling = spellings_[token];
    if (pre_tokenizer_) {
      text += spelling;
    } else if (const std::optional<char> byte = model_.fallback_byte(token)) {
      text += *byte;
    } else {
      if (starts_text && adds_prefix_space() && spelling.starts_with(kSpaceMark))
        spelling.remove_prefix(kSpaceMark.size());
      text += without_space_marks(spelling);
    }
  }

  TokenizerFiles files_for_transformers() const override {
    Json settings = read_settings(files_);
    Json description = parse_json_file(files_, kDescriptionFile);
    apply_settings(settings, description);
    if (end_of_text_) settings["eos_token"] = spellings_[*end_of_text_];
    TokenizerFiles files =
        transformers_files(description, std::move(settings), start_of_text_.has_value(), adds_prefix_space());
    if (metaspace_ && files_.contains(kPiecesFile)) files[kPiecesFile] = files_.at(kPiecesFile);
    return files;
  }

 private:
  void set_spelling(Token token, std::string spelling) {
    if (token >= vocabulary()) spellings_.resize(token + 1);
    spellings_[token] = std::move(spelling);
  }

  bool adds_prefix_space() const {
    return added_.normalizer().prepends_space() ||
           (pre_tokenizer_ ? pre_tokenizer_->adds_prefix_space() : metaspace_->adds_prefix_space());
  }

  std::size_t last_word_end(std::string_view text) const {
    if (!pre_tokenizer_->respects_word_ends() && (model_.joins_bytes() || pre_tokenizer_->adds_prefix_space()))
      return 0;
    for (std::size_t window = 1024;; window *= 8) {
      const std::size_t start = text.size() - std::min(text.size(), window);
      std::vector<std::size_t> ends = word_ends(text.substr(start));
      for (; !ends.empty(); ends.pop_back()) {
        if (added_.allows_cut(text, start + ends.back())) return start + ends.back();
      }
      if (start == 0) return 0;
    }
  }

  TokenizerFiles files_;
  BpeModel model_;
  AddedVocabulary added_;
  std::optional<PreTokenizer> pre_tokenizer_;  ///< Set for a byte-level BPE.
  std::optional<Metaspace> metaspace_;         ///< Set for a character-level BPE.
  std::vector<std::string> spellings_;         ///< Each token's bytes, or its piece if character-level.
  int64_t model_vocabulary_ = 0;
  std::optional<Token> end_of_text_;
  std::optional<Token> start_of_text_;
};

}  // namespace

std::shared_ptr<const Tokenizer> make_bpe(const TokenizerFiles& files, Json description) {
  const Json settings = read_settings(files);
  return in_json_file(kDescriptionFile, [&] {
    apply_settings(settings, description);
    const bool byte_level = is_byte_level(description);
    for (const Json* step : steps_of(member(description, "decoder"), "decoders")) {
      if (byte_level && type_of(*step) != "ByteLevel") refuse_feature("the decoder " + type_of(*step));
    }
    return std::make_shared<Bpe>(files, description, settings);
  });
}

}  // namespace lockstep::text
