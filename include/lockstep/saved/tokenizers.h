#pragma once

#include "lockstep/saved/saved_model.h"
#include "lockstep/text/tokenizer.h"

/// Finding a model's tokenizer. An empty optional means that the model has none.
namespace lockstep {

/// Reads the tokenizer of a run folder, a checkpoint or a Hugging Face folder, or a tokenizer file.
std::optional<TokenizerFiles> tokenizer_at(const Path& path);

/// Whether `files` are the model's tokenizer. Also true if the model has no readable tokenizer.
bool is_tokenizer_of(const Path& model, const TokenizerFiles& files);

std::optional<TokenizerFiles> tokenizer_of(const SavedModel& model);

/// Returns the tokenizer that `data.tokenizer` names, or else that of `model.pretrained`. With neither, one is trained
/// for sentence pairs, and other text is refused.
std::optional<TokenizerFiles> find_tokenizer(const Config& config);

/// Like find_tokenizer(), but uses the checkpoint's tokenizer in place of the pretrained model's, a newly trained one,
/// or one whose file is gone.
std::optional<TokenizerFiles> tokenizer_to_resume_with(const Config& config, const Path& checkpoint);

}  // namespace lockstep
