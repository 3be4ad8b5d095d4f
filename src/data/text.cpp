// The two sources of tokens: text, and files that are already tokenized.

#include "data/sources.h"
#include "data/token_origins.h"
#include "data/token_stream.h"
#include "lockstep/text/corpus.h"
#include "lockstep/text/token_shards.h"

namespace lockstep {
namespace {

/// Of all files together. Beyond it the start of each is checked at first, and the rest when it is read.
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

}  // namespace

// The tokens go into files that have no name, so that not even a killed job leaves them behind.
Data load_source(const TextConfig& config, const std::optional<TokenizerFiles>& files, int64_t memory_limit,
                 int threads) {
  const std::shared_ptr<const Tokenizer> tokenizer = Tokenizer::make(files.value_or(TokenizerFiles{}));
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
        {.files = texts, .field = config.field, .all_records = config.field != "text", .memory_limit = memory_limit},
        *tokenizer, threads, store, &opened.documents);
    shards.close();
    return opened;
  };
  Data data = data_of_streams(config, vocabulary, tokenizer.get(), open, "document");
  data.added_tokens = tokenizer->tokens_added();
  data.highest_token = highest;
  return data;
}

Data load_source(const TokenFilesConfig& config, const std::optional<TokenizerFiles>& files, int64_t /*memory_limit*/,
                 int /*threads*/) {
  const std::shared_ptr<const Tokenizer> tokenizer = files ? Tokenizer::make(*files) : nullptr;
  const int64_t vocabulary = config.vocabulary ? *config.vocabulary
                             : tokenizer       ? tokenizer->vocabulary()
                                               : config.model_vocabulary.value();
  TokenOrigins origins(tokenizer.get(), config.pretrained ? config.model_vocabulary : std::nullopt);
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
  Data data = data_of_streams(config, vocabulary, tokenizer.get(), open, "token file");
  data.added_tokens = tokenizer && !config.vocabulary ? tokenizer->tokens_added() : 0;
  data.highest_token = vocabulary - 1;  // Not all have been read.
  return data;
}

}  // namespace lockstep
