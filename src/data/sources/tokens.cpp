// Files that are already tokenized.

#include <algorithm>

#include "data/source_keys.h"
#include "data/token_origins.h"
#include "data/token_stream.h"

namespace lockstep::sources::tokens {
namespace {

/// In larger data, only each file's start is checked before training, and the rest when it is read.
constexpr int64_t kMostTokensCheckedFirst = int64_t{1} << 28;

/// Returns a hash of the file's size and first tokens.
std::uint64_t check_and_digest(const TokenFile& file, int64_t most_tokens, Digest& digest) {
  constexpr std::size_t kHashedTokens = 4096;
  const int64_t size = file.size();
  digest.add(std::as_bytes(std::span(&size, 1)));
  Digest start;
  std::vector<Token> tokens;
  for (int64_t first = 0; first < std::min(size, most_tokens); first += kMebibyte) {
    tokens.resize(std::min(kMebibyte, std::min(size, most_tokens) - first));
    file.read(first, tokens);
    digest.add(std::as_bytes(std::span(tokens)));
    if (first == 0) start.add(std::as_bytes(std::span(tokens).first(std::min(kHashedTokens, tokens.size()))));
  }
  return static_cast<std::uint64_t>(size) << 32U | start.crc32;
}

class TokenFiles final : public TokenStreamSource {
 public:
  TokenFiles(Keys& keys, const SourceContext& context)
      : TokenStreamSource(keys, context, /*usual_eval_fraction=*/0, /*bytes_by_default=*/false),
        vocabulary_(keys.optional_integer(vocabulary_key(), {.min = 2})),
        model_vocabulary_(context.model.as<TextModel>()->vocabulary),
        fine_tunes_(context.fine_tunes) {
    tokenizer_.is_needed = false;
    if (model_vocabulary_ || vocabulary_) return;
    keys.require("tokenizer", "the one that made the tokens. Without it, state " + keys.name("vocabulary"));
  }

  Data load(DataIndex index, const LoadLimits& /*limits*/) const override {
    const std::shared_ptr<const Tokenizer> tokenizer = index.tokenizer ? Tokenizer::make(*index.tokenizer) : nullptr;
    const int64_t vocabulary = vocabulary_ ? *vocabulary_
                               : tokenizer ? tokenizer->vocabulary()
                                           : model_vocabulary_.value();
    TokenOrigins origins(tokenizer.get(), fine_tunes_ ? model_vocabulary_ : std::nullopt);
    const auto open = [&](const std::vector<Path>& paths, Digest& digest) {
      std::vector<TokenFile> shards;
      int64_t total = 0;
      for (const Path& path : paths) total += shards.emplace_back(File::open(path), vocabulary).size();
      origins.check(shards);
      OpenedFiles opened;
      for (TokenFile& shard : shards) {
        const std::uint64_t hash = check_and_digest(
            shard, total <= kMostTokensCheckedFirst ? total : kMostTokensCheckedFirst / std::ssize(paths), digest);
        opened.stream.append(std::move(shard));
        opened.documents.push_back({opened.stream.size(), hash, opened.documents.size()});
      }
      return opened;
    };
    Data data = cut_into_samples(index, vocabulary, tokenizer.get(), open, "token file");
    data.text.added_tokens = tokenizer && !vocabulary_ ? tokenizer->tokens_added() : 0;
    data.text.highest_token = vocabulary - 1;  // An upper bound, as not all tokens have been read.
    return data;
  }

 private:
  std::optional<int64_t> vocabulary_;
  std::optional<int64_t> model_vocabulary_;
  bool fine_tunes_;
};

SourceType::Match match(const Path& path) {
  const Path first = list_files({path}).front();
  require_plain_file(first);
  const bool has_tokens = first.extension() == ".bin" || TokenFile::has_header(File::open(first));
  return has_tokens ? SourceType::Match::kCertain : SourceType::Match::kNo;
}

}  // namespace

SourceType type() {
  return {.name = "tokens",
          .holds = "text",
          .kinds = {ModelKind::kTextDecoder},
          .read = SourceType::make<TokenFiles>,
          .match = match};
}

}  // namespace lockstep::sources::tokens
