#include "lockstep/saved/tokenizers.h"

#include "lockstep/core/log.h"
#include "lockstep/saved/run_files.h"
#include "lockstep/text/chat_template.h"

namespace lockstep {
namespace {

/// A checkpoint's tokenizer. A byte tokenizer has no files.
std::optional<TokenizerFiles> tokenizer_in(Attachments attachments, const Manifest& manifest) {
  std::erase_if(attachments, [](const auto& file) {
    return hub::SourceMetadata::has_file(file.first) || file.first == BaseModel::kFile;
  });
  if (!attachments.empty()) return attachments;
  return Config::from_text(manifest.config).data->has_byte_ids() ? std::optional(TokenizerFiles{}) : std::nullopt;
}

std::optional<TokenizerFiles> tokenizer_of_checkpoint(const Path& folder) {
  return tokenizer_in(read_checkpoint_attachments(folder), read_checkpoint_manifest(folder));
}

bool must_train_tokenizer(const Config& config) {
  const TokenizerChoice* choice = config.data->tokenizer();
  return choice != nullptr && choice->train && !choice->is_stated() && !config.pretrained;
}

void warn_of_another_tokenizer(const Config& config) {
  const TokenizerChoice* choice = config.data->tokenizer();
  if (choice == nullptr || !choice->is_stated() || !config.pretrained) return;
  try {
    const std::optional<TokenizerFiles> stated = choice->path ? tokenizer_at(*choice->path) : TokenizerFiles{};
    if (!stated || is_tokenizer_of(*config.pretrained, *stated)) return;
    log::warn(
        "data.tokenizer is not that of model.pretrained, whose weights may take its tokens for others; leave it out");
  } catch (const Error&) {
    // An error in the configured tokenizer is reported when it is loaded.
  }
}

std::optional<TokenizerFiles> find_plain_tokenizer(const Config& config) {
  warn_of_another_tokenizer(config);
  if (must_train_tokenizer(config)) return config.data->tokenizer()->train();
  const TokenizerChoice* choice = config.data->tokenizer();
  if (choice != nullptr && choice->bytes) return TokenizerFiles{};
  const bool stated = choice != nullptr && choice->path;
  const std::optional<Path> path = stated ? choice->path : config.pretrained;
  if (!path || config.model->as<TextModel>() == nullptr) return {};

  const bool needed = stated || (choice != nullptr && choice->is_needed);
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

std::optional<TokenizerFiles> plain_tokenizer_to_resume_with(const Config& config, const Path& checkpoint) {
  if (config.model->as<TextModel>() == nullptr) return {};
  const TokenizerChoice* choice = config.data->tokenizer();
  if (choice != nullptr && choice->bytes) return TokenizerFiles{};
  if (choice != nullptr && choice->path) {
    // If the tokenizer file has changed, the data's checksum reveals it.
    Config alone = config;
    alone.pretrained.reset();
    if (choice->path != config.pretrained && is_present(*choice->path)) return find_plain_tokenizer(alone);
  } else if (!config.pretrained && !must_train_tokenizer(config)) {
    return {};
  }
  const std::optional<TokenizerFiles> own = tokenizer_of_checkpoint(checkpoint);
  const bool needed = choice != nullptr && choice->is_needed;
  return own || !needed ? own : find_plain_tokenizer(config);
}

/// Adds what conversations need. A run keeps the date that it began with, which its `checkpoint` has.
std::optional<TokenizerFiles> suited_to_data(std::optional<TokenizerFiles> files, const Config& config,
                                             const std::optional<Path>& checkpoint) {
  if (!files || !config.source_type->holds_conversations) return files;
  files->erase(kChatDateFile);
  if (checkpoint && !files->empty()) files->insert(read_checkpoint_attachments(*checkpoint).extract(kChatDateFile));
  prepare_for_chat(*files);
  return files;
}

}  // namespace

std::optional<TokenizerFiles> tokenizer_at(const Path& path) {
  if (is_checkpoint(path) || newest_checkpoint(path)) {
    std::optional<TokenizerFiles> files;
    read_model(path, [&](const Path& folder) { files = tokenizer_of_checkpoint(folder); });
    return files;
  }
  TokenizerFiles files = read_tokenizer_files(path);
  if (const std::optional<Path> base = files.empty() ? hub::base_of_adapter(path) : std::nullopt)
    files = read_tokenizer_files(*base);
  return files.empty() ? std::nullopt : std::optional(std::move(files));
}

bool is_tokenizer_of(const Path& model, const TokenizerFiles& files) {
  try {
    const std::optional<TokenizerFiles> own = tokenizer_at(model);
    return !own || (files.empty() ? own->empty() : std::ranges::includes(*own, files));
  } catch (const Error&) {
    return true;  // The model's own tokenizer is not needed.
  }
}

std::optional<TokenizerFiles> tokenizer_of(const SavedModel& model) {
  const Checkpoint* checkpoint = model.checkpoint();
  return checkpoint != nullptr ? tokenizer_in(checkpoint->attachments(), checkpoint->manifest())
                               : tokenizer_at(model.folder());
}

std::optional<TokenizerFiles> find_tokenizer(const Config& config) {
  return suited_to_data(find_plain_tokenizer(config), config, {});
}

std::optional<TokenizerFiles> tokenizer_to_resume_with(const Config& config, const Path& checkpoint) {
  return suited_to_data(plain_tokenizer_to_resume_with(config, checkpoint), config, checkpoint);
}

}  // namespace lockstep
