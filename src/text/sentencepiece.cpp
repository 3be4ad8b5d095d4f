#include <sentencepiece_processor.h>

#include "lockstep/core/log.h"
#include "text/added_vocabulary.h"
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

class SentencePiece final : public Tokenizer {
 public:
  SentencePiece(TokenizerFiles files, const Json& description)
      : files_(std::move(files)), model_(parse_piece_model(files_.at(kPiecesFile))) {
    load(at_start_, model_);
    // Text after a cut gets no dummy prefix, unless the normalizer strips the leading space and the prefix restores it.
    PieceModel continuing = model_;
    continuing.mutable_normalizer()->set_add_dummy_prefix(model_.normalizer().remove_extra_whitespaces());
    continuing.clear_self_test();
    load(after_cut_, continuing);
    cuts_at_lines_ = can_cut_before("\n");
    // A unigram model's scores round differently when summed from another start, so it is cut only at line breaks.
    cuts_at_spaces_ = model_.trainer().algorithm() == PieceModel::Trainer::BPE && can_cut_before(" ");
    find_special_tokens(description);
  }

  int64_t vocabulary() const override { return model_.pieces_size() + tokens_added(); }
  int64_t tokens_added() const override { return std::ssize(beyond_pieces_); }
  std::string spelling(Token token) const override {
    return token < model_.pieces_size() ? model_.pieces(token).text() : beyond_pieces_[token - model_.pieces_size()];
  }
  std::optional<Token> end_of_text() const override { return end_of_text_; }
  std::optional<Token> start_of_text() const override { return start_of_text_; }

  void encode(std::string_view text, bool continues, std::vector<Token>& tokens) const override {
    added_->split(text, continues, tokens, [&](std::string_view plain, bool starts, bool follows_cut) {
      const bool lacks_space = !plain.starts_with(' ') && !plain.starts_with(kSpaceMark);
      const bool gets_space =
          !llama_scheme_ || (lacks_space && (llama_scheme_ == "always" || (llama_scheme_ == "first" && starts)));
      encode_plain(plain, follows_cut || !gets_space, tokens);
    });
  }

  std::size_t last_cut(std::string_view text) const override {
    for (std::size_t at = text.size(); at-- > 0;) {
      if (is_cut(text, at) && added_->allows_cut(text, at)) return at;
    }
    return 0;
  }

  void decode(Token token, bool starts_text, std::string& text) const override {
    if (token < 0 || token >= vocabulary()) return;
    if (token >= model_.pieces_size() || (at_start_.IsControl(token) && added_->find(spelling(token)))) {
      text += spelling(token);
      return;
    }
    if (at_start_.IsControl(token)) return;
    std::string_view piece = model_.pieces(token).text();
    if (at_start_.IsUnknown(token)) {
      text += model_.trainer().unk_surface();
    } else if (at_start_.IsByte(token)) {
      text += static_cast<char>(std::stoi(std::string(piece.substr(1)), nullptr, 16));  // Such as <0x0A>.
    } else {
      const bool trims = model_.normalizer().add_dummy_prefix() || model_.normalizer().remove_extra_whitespaces();
      if (starts_text && trims && llama_scheme_ != "never" && piece.starts_with(kSpaceMark))
        piece.remove_prefix(kSpaceMark.size());
      text += without_space_marks(piece);
    }
  }

  TokenizerFiles files_for_transformers() const override {
    Json settings = read_settings(files_);
    const bool adds_space = llama_scheme_ ? llama_scheme_ != "never" : model_.normalizer().add_dummy_prefix();
    if (settings.contains("tokenizer_class")) {  // The files were saved by transformers.
      TokenizerFiles files = files_;
      settings.update({{"add_bos_token", start_of_text_.has_value()}, {"add_prefix_space", adds_space}});
      files[kSettingsFile] = settings.dump(2) + "\n";
      return files;
    }
    std::optional<std::string> obstacle = obstacle_to_conversion(model_);
    if (!obstacle && !added_->tokens().empty()) obstacle = "has added tokens but no tokenizer_class";
    if (obstacle) {
      log::warn(
          "the SentencePiece model {}, so its files are exported as they came, and transformers may give other "
          "tokens for some texts",
          *obstacle);
      return files_;
    }
    settings["split_special_tokens"] = true;
    if (end_of_text_) settings["eos_token"] = spelling(*end_of_text_);
    if (start_of_text_) settings["bos_token"] = spelling(*start_of_text_);
    TokenizerFiles files = transformers_files(to_description(model_, start_of_text_), std::move(settings),
                                              start_of_text_.has_value(), adds_space);
    files[kPiecesFile] = files_.at(kPiecesFile);
    return files;
  }

 private:
  /// Encodes the text in parts between cuts, because SentencePiece is slow and short parts can be cached.
  void encode_plain(std::string_view text, bool continues, std::vector<Token>& tokens) const {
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

  bool is_cut(std::string_view text, std::size_t at) const {
    return ((text[at] == '\n' && cuts_at_lines_) || (text[at] == ' ' && cuts_at_spaces_)) &&
           ends_in_word(text.substr(0, at));
  }

  /// Whether no token spans the end of a word and a `separator` that follows it.
  bool can_cut_before(const std::string& separator) const {
    const PieceModel::Normalizer& normalizer = model_.normalizer();
    const bool collapses_spaces = normalizer.remove_extra_whitespaces() && normalizer.add_dummy_prefix();
    if (!keeps_text(model_) && !collapses_spaces) return false;
    const std::string_view inside = separator == "\n" && keeps_text(model_) ? "\n" : kSpaceMark;
    for (const PieceModel::Piece& piece : model_.pieces()) {
      if (reaches_into(piece.text(), inside)) return false;
    }
    // Only a trial shows how the normalizer treats the separator, and whether it fuses with an unknown character.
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
    // SentencePiece would replace invalid UTF-8, so those bytes are mapped to byte tokens here.
    for_each_utf8_run(part, [&](std::string_view run, bool valid) {
      if (valid) return append_ids(run.data() == part.data() ? processor : after_cut_, run, tokens);
      for (const unsigned char byte : run) tokens.push_back(processor.PieceToId(fmt::format("<0x{:02X}>", byte)));
    });
    return tokens;
  }

  std::optional<Token> find_piece(const std::string& content) const {
    const Token token = at_start_.PieceToId(content);
    return model_.pieces(token).text() == content ? std::optional(token) : std::nullopt;
  }

  /// The token that the settings name under `key`, or else the model's default, `usual`, which is negative if absent.
  std::optional<Token> special_token(const Json& settings, const char* key, Token usual) const {
    if (member(settings, key).is_null()) return usual < 0 ? std::nullopt : std::optional(usual);
    const auto content = settings.at(key).get<std::string>();
    return added_->find(content);
  }

  void find_special_tokens(const Json& description) {
    const Json settings = read_settings(files_);
    llama_scheme_ = llama_prepend_scheme(settings);
    // Pass only the added tokens, not tokenizer.json's normalizer, because the SentencePiece model has its own.
    const Json added{{"added_tokens", member(description, "added_tokens")}};
    in_json_file(kSettingsFile, [&] {
      added_.emplace(added, settings, model_.pieces_size(),
                     [this](const std::string& content) { return find_piece(content); });
    });
    for (const auto& [content, token] : added_->tokens()) {
      if (token < model_.pieces_size()) continue;
      beyond_pieces_.resize(std::max<std::size_t>(beyond_pieces_.size(), token + 1 - model_.pieces_size()));
      beyond_pieces_[token - model_.pieces_size()] = content;
    }
    end_of_text_ = special_token(settings, "eos_token", at_start_.eos_id());
    // transformers heeds add_bos_token only where there is no tokenizer.json.
    if (!description.is_null()) {
      start_of_text_ = in_json_file(kDescriptionFile, [&] { return leading_token(description, vocabulary()); });
    } else if (flag(settings, "add_eos_token")) {
      refuse(
          "{}: add_eos_token is true, which is not supported; set it to false, as an end token parts the documents "
          "anyway",
          kSettingsFile);
    } else if (flag(settings, "add_bos_token")) {
      start_of_text_ = special_token(settings, "bos_token", at_start_.bos_id());
    }
  }

  TokenizerFiles files_;
  PieceModel model_;
  Processor at_start_;
  Processor after_cut_;
  WordCache cache_;  ///< Caches only the parts that follow a cut.
  bool cuts_at_lines_ = false;
  bool cuts_at_spaces_ = false;
  std::optional<AddedVocabulary> added_;
  std::vector<std::string> beyond_pieces_;  ///< The added tokens whose ids come after the model's pieces.
  std::optional<std::string> llama_scheme_;
  std::optional<Token> end_of_text_;
  std::optional<Token> start_of_text_;
};

}  // namespace

std::shared_ptr<const Tokenizer> make_sentencepiece(const TokenizerFiles& files, const Json& description) {
  return std::make_shared<SentencePiece>(files, description);
}

}  // namespace lockstep::text
