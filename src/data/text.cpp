// The two sources of tokens: text, and files that are already tokenized.

#include "data/sources.h"
#include "data/token_stream.h"
#include "lockstep/text/corpus.h"
#include "lockstep/text/token_shards.h"

namespace lockstep {
namespace {

/// Of all files together. Beyond it the start of each is checked at first, and the rest when it is read.
constexpr int64_t kMostTokensCheckedFirst = int64_t{1} << 28;

void check_and_digest(const TokenFile& file, int64_t most_tokens, Digest& digest) {
  const int64_t size = file.size();
  digest.add(std::as_bytes(std::span(&size, 1)));
  std::vector<Token> tokens;
  for (int64_t first = 0; first < std::min(size, most_tokens); first += kMebibyte) {
    tokens.resize(std::min(kMebibyte, std::min(size, most_tokens) - first));
    file.read(first, tokens);
    digest.add(std::as_bytes(std::span(tokens)));
  }
}

}  // namespace

// The tokens go into files that have no name, so that not even a killed job leaves them behind.
Data load_source(const TextConfig& config, const std::optional<TokenizerFiles>& files, int64_t memory_limit,
                 int threads) {
  const std::shared_ptr<const Tokenizer> tokenizer = Tokenizer::make(files.value_or(TokenizerFiles{}));
  const int64_t vocabulary = tokenizer->vocabulary();
  return data_of_streams(config, vocabulary, tokenizer.get(), [&](const std::vector<Path>& texts, Digest& digest) {
    TokenStream stream;
    TokenShards shards(vocabulary, TokenFileWriter::kMaxTokens, File::anonymous, [&](const File& shard) {
      stream.append({shard, vocabulary});
    });
    tokenize_corpus(
        {.files = texts, .field = config.field, .all_records = config.field != "text", .memory_limit = memory_limit},
        *tokenizer, threads, [&](std::span<const Token> tokens) {
          digest.add(std::as_bytes(tokens));
          try {
            shards.append(tokens);
          } catch (const Error& error) {
            refuse("{}; set TMPDIR to a folder with room for the tokens, or use `lockstep tokenize`", error.what());
          }
        });
    shards.close();
    return stream;
  });
}

Data load_source(const TokenFilesConfig& config, const std::optional<TokenizerFiles>& files, int64_t /*memory_limit*/,
                 int /*threads*/) {
  const std::shared_ptr<const Tokenizer> tokenizer = files ? Tokenizer::make(*files) : nullptr;
  const int64_t vocabulary = config.vocabulary ? *config.vocabulary
                             : tokenizer       ? tokenizer->vocabulary()
                                               : config.model_vocabulary.value();
  return data_of_streams(config, vocabulary, tokenizer.get(), [&](const std::vector<Path>& paths, Digest& digest) {
    std::vector<TokenFile> shards;
    int64_t total = 0;
    for (const Path& path : paths) total += shards.emplace_back(File::open(path), vocabulary).size();
    TokenStream stream;
    for (TokenFile& shard : shards) {
      check_and_digest(shard, total <= kMostTokensCheckedFirst ? total : kMostTokensCheckedFirst / std::ssize(paths),
                       digest);
      stream.append(std::move(shard));
    }
    return stream;
  });
}

}  // namespace lockstep
