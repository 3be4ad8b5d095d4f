// WordPiece, with BERT's normalizer and its splitting into words.

#include <unicode/locid.h>
#include <unicode/normalizer2.h>
#include <unicode/uchar.h>
#include <unicode/unistr.h>

#include <unordered_map>

#include "text/added_vocabulary.h"
#include "text/kinds.h"

namespace lockstep::text {
namespace {

bool is_chinese(UChar32 c) {
  constexpr std::array<std::pair<UChar32, UChar32>, 7> kBlocks{{{0x4E00, 0x9FFF},
                                                                {0x3400, 0x4DBF},
                                                                {0x20000, 0x2A6DF},
                                                                {0x2A700, 0x2B81F},
                                                                {0x2B920, 0x2CEAF},
                                                                {0xF900, 0xFAFF},
                                                                {0x2F800, 0x2FA1F}}};
  return std::ranges::any_of(kBlocks, [&](const auto& block) { return c >= block.first && c <= block.second; });
}

bool is_dropped(UChar32 c) {
  const bool is_control = (U_GET_GC_MASK(c) & (U_GC_CC_MASK | U_GC_CF_MASK | U_GC_CO_MASK)) != 0;
  return c == 0xFFFD || (is_control && c != '\t' && c != '\n' && c != '\r');
}

bool is_punctuation(UChar32 c) { return c < 128 ? std::ispunct(c) != 0 : u_ispunct(c) != 0; }

template <class Use>
void for_each_code_point(const icu::UnicodeString& text, const Use& use) {
  for (std::int32_t at = 0; at < text.length(); at = text.moveIndex32(at, 1)) use(text.char32At(at));
}

struct Normalization {
  icu::UnicodeString apply(std::string_view text) const {
    icu::UnicodeString spaced;
    for_each_code_point(icu::UnicodeString::fromUTF8(text), [&](UChar32 c) {
      if (cleans && is_dropped(c)) return;
      spaces_chinese&& is_chinese(c) ? spaced.append(u' ').append(c).append(u' ') : spaced.append(c);
    });
    UErrorCode status = U_ZERO_ERROR;
    if (const icu::Normalizer2* nfd = icu::Normalizer2::getNFDInstance(status); strips_accents && nfd != nullptr)
      spaced = nfd->normalize(spaced, status);
    if (U_FAILURE(status) != 0) fail("ICU cannot normalize the text: {}", u_errorName(status));
    icu::UnicodeString normal;
    for_each_code_point(spaced, [&](UChar32 c) {
      if (strips_accents && u_charType(c) == U_NON_SPACING_MARK) return;
      // Each character is lowered alone, so a final sigma gets no form of its own.
      if (!lowers || c < 128) return static_cast<void>(normal.append(lowers ? u_tolower(c) : c));
      normal.append(icu::UnicodeString(c).toLower(icu::Locale::getRoot()));
    });
    return normal;
  }

  bool cleans = false;
  bool spaces_chinese = false;
  bool lowers = false;
  bool strips_accents = false;
};

/// transformers lets tokenizer_config.json override the normalizer of tokenizer.json.
Normalization read_normalization(const Json& normalizer, const Json& settings) {
  if (normalizer.is_null()) return {};
  if (type_of(normalizer) != "BertNormalizer") refuse_feature("WordPiece with the normalizer " + type_of(normalizer));
  const bool lowers = flag(settings, "do_lower_case", flag(normalizer, "lowercase", true));
  return {flag(normalizer, "clean_text", true),
          flag(settings, "tokenize_chinese_chars", flag(normalizer, "handle_chinese_chars", true)), lowers,
          flag(settings, "strip_accents", flag(normalizer, "strip_accents", lowers))};
}

class WordPiece final : public Tokenizer {
 public:
  /// `description` must have no normalizer, so that added tokens are matched in the text as it is.
  WordPiece(TokenizerFiles files, const Json& description, const Json& settings, Normalization normalization)
      : files_(std::move(files)),
        normalization_(normalization),
        pieces_(description.at("model").at("vocab").get<std::unordered_map<std::string, Token>>()),
        prefix_(description.at("model").at("continuing_subword_prefix").get<std::string>()),
        longest_word_(std::min<int64_t>(1000, description.at("model").at("max_input_chars_per_word"))),
        added_(description, settings, static_cast<Token>(pieces_.size()),
               [this](const std::string& content) { return find(content); }),
        spellings_(pieces_.size()) {
    for (const auto& [piece, token] : pieces_) {
      if (token < 0 || token >= vocabulary())
        refuse("its vocabulary has gaps; save the tokenizer anew with transformers");
      spellings_[token] = piece;
    }
    for (const auto& [content, token] : added_.tokens()) {
      spellings_.resize(std::max<std::size_t>(spellings_.size(), token + 1));
      spellings_[token] = content;
    }
    const auto named = [&](const Json& name) {
      const std::optional<Token> token = find(name.is_object() ? name.at("content") : name);
      if (!token) refuse("its vocabulary lacks the token {:.60}", name.dump());
      return *token;
    };
    unknown_ = named(description.at("model").at("unk_token"));
    start_ = named(settings.value("cls_token", Json("[CLS]")));
    end_ = named(settings.value("sep_token", Json("[SEP]")));
  }

  int64_t vocabulary() const override { return std::ssize(spellings_); }
  int64_t tokens_added() const override { return vocabulary() - std::ssize(pieces_); }
  std::string spelling(Token token) const override { return spellings_[token]; }
  std::optional<Token> end_of_text() const override { return end_; }
  std::optional<Token> start_of_text() const override { return start_; }

  void encode(std::string_view text, bool continues, std::vector<Token>& tokens) const override {
    added_.split(text, continues, tokens, [&](std::string_view plain, bool /*starts*/, bool /*follows_cut*/) {
      icu::UnicodeString word;
      for_each_code_point(normalization_.apply(plain), [&](UChar32 c) {
        if (u_isUWhiteSpace(c) == 0 && !is_punctuation(c)) return static_cast<void>(word.append(c));
        encode_word(std::exchange(word, {}), tokens);
        if (is_punctuation(c)) encode_word(icu::UnicodeString(c), tokens);
      });
      encode_word(word, tokens);
    });
  }

  std::size_t last_cut(std::string_view text) const override {
    for (std::size_t at = text.size(); at-- > 0;) {
      if ((text[at] == ' ' || text[at] == '\n') && added_.allows_cut(text, at)) return at;
    }
    return 0;
  }

  void decode(Token token, bool starts_text, std::string& text) const override {
    if (token < 0 || token >= vocabulary()) return;
    const std::string& piece = spellings_[token];
    text += piece.starts_with(prefix_) ? piece.substr(prefix_.size()) : (starts_text ? "" : " ") + piece;
  }

  TokenizerFiles files_for_transformers() const override {
    Json settings = read_settings(files_);
    settings.erase("auto_map");
    settings.update({{"tokenizer_class", "BertTokenizer"},
                     {"do_lower_case", normalization_.lowers},
                     {"strip_accents", normalization_.strips_accents},
                     {"tokenize_chinese_chars", normalization_.spaces_chinese}});
    return {{kDescriptionFile, files_.at(kDescriptionFile)}, {kSettingsFile, settings.dump(2) + "\n"}};
  }

 private:
  std::optional<Token> find(const std::string& piece) const {
    const auto found = pieces_.find(piece);
    return found != pieces_.end() ? std::optional(found->second) : std::nullopt;
  }

  /// Takes the longest piece first. A word with a part that no piece matches is one unknown token.
  void encode_word(const icu::UnicodeString& characters, std::vector<Token>& tokens) const {
    if (characters.countChar32() > longest_word_) return tokens.push_back(unknown_);
    std::string word;
    characters.toUTF8String(word);
    const std::size_t before = tokens.size();
    for (std::size_t begin = 0, end = word.size(); begin < word.size();) {
      if (end == begin) {
        tokens.resize(before);
        return tokens.push_back(unknown_);
      }
      const std::optional<Token> token = find((begin > 0 ? prefix_ : "") + word.substr(begin, end - begin));
      if (token) tokens.push_back(*token);
      token ? begin = std::exchange(end, word.size()) : --end;
    }
  }

  TokenizerFiles files_;
  Normalization normalization_;
  std::unordered_map<std::string, Token> pieces_;
  std::string prefix_;  // It marks a piece within a word.
  int64_t longest_word_;
  AddedVocabulary added_;
  std::vector<std::string> spellings_;
  Token unknown_ = 0;
  Token start_ = 0;
  Token end_ = 0;
};

}  // namespace

std::shared_ptr<const Tokenizer> make_wordpiece(const TokenizerFiles& files, Json description) {
  const Json settings = read_settings(files);
  return in_json_file(kDescriptionFile, [&] {
    const std::string splitter = type_of(description.at("pre_tokenizer"));
    if (splitter != "BertPreTokenizer") refuse_feature("WordPiece with the pre-tokenizer " + splitter);
    const Normalization normalization = read_normalization(std::exchange(description["normalizer"], nullptr), settings);
    for (const Json& added : elements(description, "added_tokens")) {
      if (flag(added, "normalized")) refuse_feature("WordPiece with an added token that is normalized");
    }
    return std::make_shared<WordPiece>(files, description, settings, normalization);
  });
}

}  // namespace lockstep::text
