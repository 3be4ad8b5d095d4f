#include "text/byte_alphabet.h"
#include "text/kinds.h"

namespace lockstep::text {
namespace {

class Bytes final : public Tokenizer {
 public:
  int64_t vocabulary() const override { return kByteValues; }
  std::string spelling(Token token) const override { return {static_cast<char>(token)}; }
  std::optional<Token> end_of_text() const override { return 0; }
  std::optional<Token> start_of_text() const override { return std::nullopt; }

  void encode(std::string_view text, bool /*continues*/, std::vector<Token>& tokens) const override {
    const auto* bytes = reinterpret_cast<const unsigned char*>(text.data());
    tokens.insert(tokens.end(), bytes, bytes + text.size());
  }

  std::size_t last_cut(std::string_view text) const override { return text.size(); }

  void decode(Token token, bool /*starts_text*/, std::string& text) const override {
    if (token >= 0 && token < kByteValues) text += static_cast<char>(token);
  }

  TokenizerFiles files_for_transformers() const override {
    // Special tokens are matched in the raw text, so NUL is spelled as itself. Its byte-level spelling, U+0100, would
    // match every real U+0100.
    const std::string nul(1, '\0');
    Json spellings{{nul, 0}};
    for (int byte = 1; byte < kByteValues; ++byte) spellings[spelling_of(byte)] = byte;
    const Json byte_level{
        {"type", "ByteLevel"}, {"add_prefix_space", false}, {"trim_offsets", false}, {"use_regex", false}};
    return transformers_files({{"version", "1.0"},
                               {"added_tokens", Json::array({special_token_entry(nul, 0)})},
                               {"pre_tokenizer", byte_level},
                               {"decoder", byte_level},
                               {"model", {{"type", "BPE"}, {"vocab", spellings}, {"merges", Json::array()}}}},
                              {{"eos_token", nul}}, /*adds_start=*/false, /*adds_space=*/false);
  }
};

}  // namespace

std::shared_ptr<const Tokenizer> make_bytes() { return std::make_shared<Bytes>(); }

}  // namespace lockstep::text
