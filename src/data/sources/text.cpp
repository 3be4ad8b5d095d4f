// Text, or records with text, which is tokenized when the job starts.

#include <algorithm>

#include "data/source_keys.h"
#include "data/token_stream.h"
#include "lockstep/text/corpus.h"
#include "lockstep/text/token_shards.h"

namespace lockstep::sources::text {
namespace {

class Text final : public TokenStreamSource {
 public:
  Text(Keys& keys, const SourceContext& context)
      : TokenStreamSource(keys, context, /*usual_eval_fraction=*/0.05, /*bytes_by_default=*/!context.fine_tunes),
        field_(read_text_field(keys)) {}

  /// The tokens go into unnamed temporary files, so that not even a killed job leaves them behind.
  Data load(DataIndex index, const LoadLimits& limits) const override {
    const std::shared_ptr<const Tokenizer> tokenizer = Tokenizer::make(index.tokenizer.value_or(TokenizerFiles{}));
    const int64_t vocabulary = tokenizer->vocabulary();
    Token highest = 0;
    const auto open = [&](const std::vector<Path>& texts, Digest& digest) {
      OpenedFiles opened;
      TokenShards shards({.vocabulary = vocabulary}, TokenFileWriter::kMaxTokens, File::anonymous,
                         [&](const File& shard) {
                           opened.stream.append({shard, vocabulary});
                         });
      const auto store = [&](std::span<const Token> tokens) {
        digest.add(std::as_bytes(tokens));
        for (const Token token : tokens) highest = std::max(highest, token);
        try {
          shards.append(tokens);
        } catch (const Error& error) {
          refuse("{}; set TMPDIR to a folder with room for the tokens, or use `lockstep tokenize`", error.what());
        }
      };
      tokenize_corpus(
          {.files = texts, .field = field_, .all_records = field_ != "text", .memory_limit = limits.memory_bytes},
          *tokenizer, limits.threads, store, &opened.documents);
      shards.close();
      return opened;
    };
    Data data = cut_into_samples(index, vocabulary, tokenizer.get(), open, "document");
    data.text.added_tokens = tokenizer->tokens_added();
    data.text.highest_token = std::max<int64_t>(data.text.highest_token, highest);
    return data;
  }

  bool has_byte_ids() const override { return true; }

 private:
  std::string field_;
};

}  // namespace

SourceType type() {
  return {.name = "text",
          .holds = "text",
          .kinds = {ModelKind::kTextDecoder},
          .read = SourceType::make<Text>,
          .match = [](const Path& /*path*/) { return SourceType::Match::kPossible; }};
}

}  // namespace lockstep::sources::text
