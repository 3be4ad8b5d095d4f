#include "lockstep/train/tokenizers.h"

#include "lockstep/core/log.h"
#include "lockstep/data/dataset.h"
#include "lockstep/train/run_files.h"

namespace lockstep {
namespace {

/// Bytes need no file.
std::optional<TokenizerFiles> tokenizer_in(Attachments attachments, const Manifest& manifest) {
  std::erase_if(attachments, [](const auto& file) { return hub::Heritage::has_file(file.first); });
  if (!attachments.empty()) return attachments;
  const Config config = Config::from_resolved(manifest.config);
  const TokenizerChoice* choice = tokenizer_choice_of(config.data);
  const auto* fake = std::get_if<FakeTokensConfig>(&config.data);
  const bool bytes = std::holds_alternative<TextConfig>(config.data) || (choice != nullptr && choice->bytes) ||
                     (fake != nullptr && fake->vocabulary == Tokenizer::make({})->vocabulary());
  return bytes ? std::optional(TokenizerFiles{}) : std::nullopt;
}

std::optional<TokenizerFiles> tokenizer_of_checkpoint(const Path& folder) {
  return tokenizer_in(read_checkpoint_attachments(folder), read_checkpoint_manifest(folder));
}

/// Null if the config names a tokenizer, or has no pairs.
const ParallelTextConfig* needs_trained_tokenizer(const Config& config) {
  const auto* pairs = std::get_if<ParallelTextConfig>(&config.data);
  return pairs != nullptr && !pairs->tokenizer.bytes && !pairs->tokenizer.path && !config.pretrained ? pairs : nullptr;
}

void warn_of_another_tokenizer(const Config& config) {
  const TokenizerChoice* choice = tokenizer_choice_of(config.data);
  if (choice == nullptr || (!choice->bytes && !choice->path) || !config.pretrained) return;
  try {
    const std::optional<TokenizerFiles> stated = choice->path ? tokenizer_at(*choice->path) : TokenizerFiles{};
    if (!stated || is_tokenizer_of(*config.pretrained, *stated)) return;
    log::warn(
        "data.tokenizer is not that of model.pretrained, whose weights may take its tokens for others; leave it out");
  } catch (const Error&) {
    // What is wrong with the stated one is told when it is read.
  }
}

}  // namespace

std::optional<TokenizerFiles> tokenizer_at(const Path& path) {
  if (is_checkpoint(path) || newest_checkpoint(path)) {
    std::optional<TokenizerFiles> files;
    read_model(path, [&](const Path& folder) { files = tokenizer_of_checkpoint(folder); });
    return files;
  }
  TokenizerFiles files = read_tokenizer_files(path);
  return files.empty() ? std::nullopt : std::optional(std::move(files));
}

bool is_tokenizer_of(const Path& model, const TokenizerFiles& files) {
  try {
    const std::optional<TokenizerFiles> own = tokenizer_at(model);
    return !own || (files.empty() ? own->empty() : std::ranges::includes(*own, files));
  } catch (const Error&) {
    return true;  // Its own is not needed.
  }
}

std::optional<TokenizerFiles> tokenizer_of(const SavedModel& model) {
  const Checkpoint* checkpoint = model.checkpoint();
  return checkpoint != nullptr ? tokenizer_in(checkpoint->attachments(), checkpoint->manifest())
                               : tokenizer_at(model.folder());
}

std::optional<TokenizerFiles> find_tokenizer(const Config& config) {
  warn_of_another_tokenizer(config);
  if (const ParallelTextConfig* pairs = needs_trained_tokenizer(config)) return train_tokenizer(*pairs);
  const TokenizerChoice* choice = tokenizer_choice_of(config.data);
  if (choice != nullptr && choice->bytes) return TokenizerFiles{};
  const bool stated = choice != nullptr && choice->path;
  const std::optional<Path> path = stated ? choice->path : config.pretrained;
  if (!path || config.model->as<TextModel>() == nullptr) return {};

  const bool needed = stated || (choice != nullptr && !std::holds_alternative<TokenFilesConfig>(config.data));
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

std::optional<TokenizerFiles> tokenizer_to_resume_with(const Config& config, const Path& checkpoint) {
  if (config.model->as<TextModel>() == nullptr) return {};
  const TokenizerChoice* choice = tokenizer_choice_of(config.data);
  if (choice != nullptr && choice->bytes) return TokenizerFiles{};
  if (choice != nullptr && choice->path) {
    // One that has changed shows in the data's checksum.
    Config alone = config;
    alone.pretrained.reset();
    if (choice->path != config.pretrained && is_present(*choice->path)) return find_tokenizer(alone);
  } else if (!config.pretrained && needs_trained_tokenizer(config) == nullptr) {
    return {};
  }
  const std::optional<TokenizerFiles> own = tokenizer_of_checkpoint(checkpoint);
  const bool needed = choice != nullptr && !std::holds_alternative<TokenFilesConfig>(config.data);
  return own || !needed ? own : find_tokenizer(config);
}

}  // namespace lockstep
