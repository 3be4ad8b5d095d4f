#include <sentencepiece_processor.h>

#include "lockstep/core/log.h"
#include "text/kinds.h"
#include "text/piece_conversion.h"
#include "text/utf8.h"
#include "text/word_cache.h"

namespace lockstep::text {
namespace {

using Processor = sentencepiece::SentencePieceProcessor;

void load(Processor& processor, const PieceModel& model) {
  const auto status = processor.LoadFromSerializedProto(model.SerializeAsString());
  if (!status.ok()) refuse_piece_model(status.message());
}

void append_ids(const Processor& processor, std::string_view text, std::vector<Token>& tokens) {
  std::vector<int> ids;
  const auto status = processor.Encode({text.data(), text.size()}, &ids);
  if (!status.ok()) refuse("SentencePiece cannot encode the text ({:.200}); get its model anew", status.message());
  tokens.insert(tokens.end(), ids.begin(), ids.end());
}

/// Whether text that ends so ends in something else than a space or a line break.
bool ends_in_word(std::string_view text) {
  return !text.empty() && !text.ends_with(' ') && !text.ends_with('\n') && !text.ends_with(kSpaceMark);
}

class SentencePiece final : public Tokenizer {
 public:
  SentencePiece(TokenizerFiles files, const Json& description)
      : files_(std::move(files)), model_(parse_piece_model(files_.at(kPiecesFile))) {
    load(at_start_, model_);
    // After a cut no space is put in front, unless it makes up for the one that is removed there.
    PieceModel continuing = model_;
    continuing.mutable_normalizer()->set_add_dummy_prefix(model_.normalizer().remove_extra_whitespaces());
    continuing.clear_self_test();
    load(after_cut_, continuing);
    cuts_at_lines_ = can_cut_before("\n");
    // A unigram model's sums round differently from another start, so it is cut only where encode() starts afresh.
    cuts_at_spaces_ = model_.trainer().algorithm() == PieceModel::Trainer::BPE && can_cut_before(" ");
    find_special_tokens(description);
  }

  int64_t vocabulary() const override { return model_.pieces_size(); }
  std::optional<Token> end_of_text() const override { return end_of_text_; }
  std::optional<Token> start_of_text() const override { return start_of_text_; }

  /// From cut to cut, because the library is slow and short parts recur.
  void encode(std::string_view text, bool continues, std::vector<Token>& tokens) const override {
    std::size_t done = 0;
    for (std::size_t at = 1; at <= text.size(); ++at) {
      if (at < text.size() && !is_cut(text, at)) continue;
      const std::string_view part = text.substr(done, at - done);
      if (continues || done > 0) {
        cache_.append(part, tokens, [&] { return tokens_of_part(part, after_cut_); });
      } else {
        std::ranges::copy(tokens_of_part(part, at_start_), std::back_inserter(tokens));
      }
      done = at;
    }
  }

  std::size_t last_cut(std::string_view text) const override {
    for (std::size_t at = text.size(); at-- > 0;) {
      if (is_cut(text, at)) return at;
    }
    return 0;
  }

  void decode(Token token, bool starts_text, std::string& text) const override {
    if (token < 0 || token >= vocabulary() || at_start_.IsControl(token)) return;
    std::string_view piece = model_.pieces(token).text();
    if (at_start_.IsUnknown(token)) {
      text += model_.trainer().unk_surface();
    } else if (at_start_.IsByte(token)) {
      text += static_cast<char>(std::stoi(std::string(piece.substr(1)), nullptr, 16));  // Such as <0x0A>.
    } else {
      const bool trims = model_.normalizer().add_dummy_prefix() || model_.normalizer().remove_extra_whitespaces();
      if (starts_text && trims && piece.starts_with(kSpaceMark)) piece.remove_prefix(kSpaceMark.size());
      while (!piece.empty()) {
        const bool space = piece.starts_with(kSpaceMark);
        text += space ? ' ' : piece.front();
        piece.remove_prefix(space ? kSpaceMark.size() : 1);
      }
    }
  }

  TokenizerFiles files_for_transformers() const override {
    if (const std::optional<std::string> obstacle = obstacle_to_conversion(model_)) {
      log::warn(
          "the SentencePiece model {}, so its files are exported as they came, and transformers may give other "
          "tokens for some texts",
          *obstacle);
      return files_;
    }
    Json settings = read_settings(files_);
    settings.erase("added_tokens_decoder");
    settings["split_special_tokens"] = true;
    if (end_of_text_) settings["eos_token"] = model_.pieces(*end_of_text_).text();
    if (start_of_text_) settings["bos_token"] = model_.pieces(*start_of_text_).text();
    TokenizerFiles files = transformers_files(to_description(model_, start_of_text_), std::move(settings));
    files[kPiecesFile] = files_.at(kPiecesFile);
    return files;
  }

 private:
  bool is_cut(std::string_view text, std::size_t at) const {
    return ((text[at] == '\n' && cuts_at_lines_) || (text[at] == ' ' && cuts_at_spaces_)) &&
           ends_in_word(text.substr(0, at));
  }

  /// Whether no token reaches from a word into a `separator` that follows it.
  bool can_cut_before(const std::string& separator) const {
    const PieceModel::Normalizer& normalizer = model_.normalizer();
    const bool collapses_spaces = normalizer.remove_extra_whitespaces() && normalizer.add_dummy_prefix();
    if (!keeps_text(model_) && !collapses_spaces) return false;
    const std::string_view inside = separator == "\n" && keeps_text(model_) ? "\n" : kSpaceMark;
    for (const PieceModel::Piece& piece : model_.pieces()) {
      const std::string_view text = piece.text();
      for (std::size_t at = text.find(inside); at != std::string_view::npos; at = text.find(inside, at + 1)) {
        if (ends_in_word(text.substr(0, at))) return false;
      }
    }
    // What the normalizer makes of the separator, and whether it fuses with an unknown character, shows only in use.
    return std::ranges::all_of(std::array<std::string, 2>{"a", "\U0010FFFD"}, [&](const std::string& word) {
      std::vector<Token> whole;
      std::vector<Token> parts;
      append_ids(at_start_, word + separator + word, whole);
      append_ids(at_start_, word, parts);
      append_ids(after_cut_, separator + word, parts);
      return whole == parts;
    });
  }

  std::vector<Token> tokens_of_part(std::string_view part, const Processor& processor) const {
    std::vector<Token> tokens;
    if (!keeps_text(model_) || !model_.trainer().byte_fallback()) {
      append_ids(processor, part, tokens);
      return tokens;
    }
    // The library would replace what is not UTF-8.
    for_each_utf8_run(part, [&](std::string_view run, bool valid) {
      if (valid) return append_ids(run.data() == part.data() ? processor : after_cut_, run, tokens);
      for (const unsigned char byte : run) tokens.push_back(processor.PieceToId(fmt::format("<0x{:02X}>", byte)));
    });
    return tokens;
  }

  void refuse_added_tokens(const Json& entries) const {
    for (const Json& entry : entries) {
      const Json& content = member(entry, "content");
      if (content.is_string() && !find_piece(content.get<std::string>()))
        refuse(
            "the added token {:.100} is no piece of the SentencePiece model, and Lockstep lacks such tokens; remove "
            "it from {} and {}",
            content.dump(), kDescriptionFile, kSettingsFile);
    }
  }

  std::optional<Token> find_piece(const std::string& content) const {
    const Token token = at_start_.PieceToId(content);
    return model_.pieces(token).text() == content ? std::optional(token) : std::nullopt;
  }

  /// The piece that the settings name under `key`, or else the model's `usual` one, which is negative if it has none.
  std::optional<Token> special_token(const Json& settings, const char* key, Token usual) const {
    if (member(settings, key).is_null()) return usual < 0 ? std::nullopt : std::optional(usual);
    const auto content = settings.at(key).get<std::string>();
    const std::optional<Token> token = find_piece(content);
    if (!token) {
      refuse("{}: the {} \"{:.100}\" is no piece of the SentencePiece model; name one that is", kSettingsFile, key,
             content);
    }
    return token;
  }

  void find_special_tokens(const Json& description) {
    const Json settings = read_settings(files_);
    refuse_added_tokens(member(description, "added_tokens"));
    refuse_added_tokens(member(settings, "added_tokens_decoder"));
    end_of_text_ = special_token(settings, "eos_token", at_start_.eos_id());
    // transformers heeds add_bos_token only where there is no tokenizer.json.
    if (!description.is_null()) {
      start_of_text_ = in_json_file(kDescriptionFile, [&] { return leading_token(description, model_.pieces_size()); });
    } else if (flag(settings, "add_bos_token")) {
      start_of_text_ = special_token(settings, "bos_token", at_start_.bos_id());
    }
  }

  TokenizerFiles files_;
  PieceModel model_;
  Processor at_start_;
  Processor after_cut_;
  WordCache cache_;  ///< Of parts that follow a cut.
  bool cuts_at_lines_ = false;
  bool cuts_at_spaces_ = false;
  std::optional<Token> end_of_text_;
  std::optional<Token> start_of_text_;
};

}  // namespace

std::shared_ptr<const Tokenizer> make_sentencepiece(const TokenizerFiles& files, const Json& description) {
  return std::make_shared<SentencePiece>(files, description);
}

}  // namespace lockstep::text
