#include "lockstep/train/tokenizers.h"

#include "lockstep/core/log.h"
#include "lockstep/train/run_folder.h"

namespace lockstep {
namespace {

/// Bytes need no file.
std::optional<TokenizerFiles> tokenizer_of_checkpoint(const Path& folder) {
  if (TokenizerFiles files = read_checkpoint_attachments(folder); !files.empty()) return files;
  const Config config = Config::from_resolved(read_checkpoint_manifest(folder).config);
  const TokenStreamConfig* stream = token_stream_of(config.data);
  const auto* fake = std::get_if<FakeTokensConfig>(&config.data);
  const bool bytes = std::holds_alternative<TextConfig>(config.data) ||
                     (stream != nullptr && stream->tokenizer.bytes) ||
                     (fake != nullptr && fake->vocabulary == Tokenizer::make({})->vocabulary());
  return bytes ? std::optional(TokenizerFiles{}) : std::nullopt;
}

}  // namespace

std::optional<TokenizerFiles> tokenizer_at(const Path& path) {
  if (is_checkpoint(path) || newest_checkpoint(path)) return tokenizer_of_checkpoint(find_model(path));
  TokenizerFiles files = read_tokenizer_files(path);
  return files.empty() ? std::nullopt : std::optional(std::move(files));
}

std::optional<TokenizerFiles> find_tokenizer(const Config& config) {
  const TokenStreamConfig* stream = token_stream_of(config.data);
  if (stream != nullptr && stream->tokenizer.bytes) return TokenizerFiles{};
  const bool stated = stream != nullptr && stream->tokenizer.path;
  std::optional<Path> path = stated ? stream->tokenizer.path : config.pretrained;
  if (!path || classifier_of(config.model) != nullptr) return {};
  if (!is_present(*path) && config.output_dir) path = newest_checkpoint(*config.output_dir).value_or(*path);

  const bool needed = stated || std::holds_alternative<TextConfig>(config.data);
  try {
    const std::optional<TokenizerFiles> files = tokenizer_at(*path);
    if (files) at_place(path->string(), [&] { Tokenizer::make(*files); });
    if (files || !needed) return files;
    refuse(R"({} holds no tokenizer; set data.tokenizer to a tokenizer.json, a SentencePiece model or "bytes")",
           path->string());
  } catch (const Error& error) {
    if (needed) refuse("{}: {}", stated ? "data.tokenizer" : "model.pretrained", error.what());
    log::warn("the checkpoints will have no tokenizer: {}", error.what());
    return {};
  }
}

}  // namespace lockstep
